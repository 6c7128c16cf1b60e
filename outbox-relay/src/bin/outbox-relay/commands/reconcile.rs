use std::{num::NonZeroU32, path::PathBuf};

use clap::Args;
use outbox_core::pipeline::Router;
use outbox_relay::{
    Database, Fault, Scope,
    ops::{
        reconcile::{Expectations, ExtractColumn, Kind, Report, Request, Step, reconcile},
        replay::{Destination, Replay, Replayed},
    },
};
use outbox_sql::admin::Admin;
use serde::Serialize;

use super::{
    Cli, reconcile_report, replay,
    shared::{Choice, admin},
    window::{DEFAULT_RATE, Rows, TIMES},
};
use crate::{
    config::{Config, OutboxSection},
    output::{Progress, count},
};

/// Compare the table with the topics, and exit with 1 on a finding
#[derive(Args)]
#[command(after_help = format!("Examples:
  outbox-relay reconcile
  outbox-relay reconcile --since 24h --repair --dry-run
  outbox-relay reconcile --since yesterday --expect orders.csv --column 'Order No'
  outbox-relay reconcile --event-type OrderShipped --expect shipped.txt --column 2

Without a choice of rows it compares all that both the table and Kafka still hold.
{TIMES}"))]
pub struct Reconcile {
    /// Also check that each aggregate id in this CSV file has an event
    #[arg(long, value_name = "FILE")]
    expect: Option<PathBuf>,

    /// The ids' column: its name in the header or, in a file without a header, its number
    #[arg(long, value_name = "NAME|NUMBER", requires = "expect", value_parser = column)]
    #[arg(default_value = "AGGREGATE_ID")]
    column: ExtractColumn,

    /// Replay the missing events
    #[arg(long)]
    repair: bool,

    /// Say what --repair would send, and send nothing
    #[arg(long, requires = "repair")]
    dry_run: bool,

    /// The most events a second for --repair
    #[arg(long, value_name = "EVENTS", requires = "repair", default_value_t = DEFAULT_RATE)]
    rate: NonZeroU32,

    /// The most findings of each kind to list
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(0..=100_000))]
    limit: u32,

    #[command(flatten)]
    choice: Choice,

    #[command(flatten)]
    rows: Rows,
}

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    report: &'a Report,
    replayed: Option<&'a Replayed>,
    dry_run: bool,
}

impl Reconcile {
    pub async fn execute(&self, cli: &Cli) -> Result<(), Fault> {
        let config = cli.configure()?;
        let section = config.chosen_outbox(self.choice.outbox.as_deref())?;
        let pipeline = config.pipeline(section)?.read_only();
        let expectations = self.expect.as_ref().map(|file| Expectations::read(file, &self.column));
        let (expectations, database) = (expectations.transpose()?, config.database()?);
        let admin = admin(section, &database).await?;
        let calendar = admin.calendar().await?;
        let request = Request {
            admin: &admin,
            calendar: &calendar,
            pipeline: &pipeline,
            kafka: &config.kafka()?,
            window: &self.rows.window(&calendar)?,
            neighbours: &neighbours(&config, section, &pipeline.router, &database).await?,
            limit: self.limit as usize,
        };
        let report = reconcile(&request, expectations, progress_bars()).await?;
        let sending =
            (self.repair && !self.dry_run).then(|| config.pipeline(section)).transpose()?;
        let request = Request { pipeline: sending.as_ref().unwrap_or(&pipeline), ..request };
        let (replayed, ending) = self.repair(&request, &report.missing_ids).await?.unzip();
        let shown = Shown { report: &report, replayed: replayed.as_ref(), dry_run: self.dry_run };
        self.choice.show(&shown, || {
            let repairs = replayed.iter().map(|done| replay::summary(done, self.dry_run));
            Vec::from_iter([reconcile_report::render(&report)].into_iter().chain(repairs))
                .join("\n")
        })?;
        ending.transpose()?;
        let remedy = match &replayed {
            _ if report.faults() == 0 => return Ok(()),
            Some(done) if done.events > 0 && !self.dry_run => "run it again to see what is left",
            _ if report.counts[&Kind::Missing] > 0 => "--repair resends the missing events",
            _ => "look at each one; docs/replay.md lists their usual causes",
        };
        Err(Fault::new(
            Scope::Row,
            format!("the comparison has {}", count(report.faults(), "finding")),
            remedy,
        ))
    }

    async fn repair(
        &self,
        request: &Request<'_>,
        ids: &[i64],
    ) -> Result<Option<(Replayed, Result<(), Fault>)>, Fault> {
        let Request { admin, pipeline, kafka, window, .. } = *request;
        if !self.repair {
            return Ok(None);
        }
        let history = admin.history(window, Some(ids), pipeline.max_payload_bytes).await?;
        let to =
            Destination { kafka: (!self.dry_run).then_some(kafka), topic: None, rate: self.rate };
        Ok(Some(replay::run(Replay::new(history, pipeline, &to), ids.len() as u64).await))
    }
}

/// The tables of the other outboxes that share a topic with this one.
async fn neighbours(
    config: &Config,
    own: &OutboxSection,
    router: &Router,
    database: &Database,
) -> Result<Vec<Admin>, Fault> {
    let mut tables = Vec::new();
    for other in config.outboxes.iter().filter(|other| other.name != own.name) {
        let theirs = config.router(other)?;
        if router.shares_a_topic_with(&theirs) {
            tables.push(admin(other, database).await?);
        }
    }
    Ok(tables)
}

fn progress_bars() -> impl FnMut(Step) {
    let mut bar: Option<Progress> = None;
    move |step| {
        let (activity, total) = match step {
            Step::Advance(steps) => return bar.iter().for_each(|bar| bar.advance(steps)),
            Step::Rows(total) => ("Reading the table", total),
            Step::Records(total) => ("Reading a topic", total),
        };
        drop(bar.take());
        bar = Some(Progress::new(activity, Some(total)));
    }
}

fn column(text: &str) -> Result<ExtractColumn, &'static str> {
    match (text.trim(), text.trim().parse()) {
        ("", _) | (_, Ok(0)) => Err("give a name, or a number from 1"),
        (_, Ok(number)) => Ok(ExtractColumn::Numbered(number)),
        (name, Err(_)) => Ok(ExtractColumn::Named(name.into())),
    }
}

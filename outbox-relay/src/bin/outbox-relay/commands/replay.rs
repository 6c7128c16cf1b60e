use std::num::NonZeroU32;

use clap::Args;
use outbox_core::pipeline::check_topic_name;
use outbox_relay::{
    Fault, Scope,
    ops::replay::{self, Destination, Replayed},
};
use serde_json::json;

use super::{
    Cli,
    shared::{Choice, admin},
    window::{self, DEFAULT_RATE, Rows, TIMES},
};
use crate::{
    config::Config,
    output::{Progress, count, printable, table},
};

/// Publish processed rows again, with the header replayedAt
#[derive(Args)]
#[command(after_help = format!("Examples:
  outbox-relay replay --aggregate O-1001
  outbox-relay replay --since 2h --event-type OrderCreated --dry-run
  outbox-relay replay --from-id 1000 --to-id 2000 --rate 200
  outbox-relay replay --all --to-topic orders.backfill

{TIMES}"))]
pub struct Replay {
    /// Every processed row that no other option leaves out
    #[arg(long, required_unless_present = "Rows")]
    all: bool,

    /// Send to this topic, in place of each event's own
    #[arg(long, value_name = "TOPIC")]
    to_topic: Option<String>,

    /// The most events a second
    #[arg(long, value_name = "EVENTS", default_value_t = DEFAULT_RATE)]
    rate: NonZeroU32,

    /// Count the events, and send none
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    choice: Choice,

    #[command(flatten)]
    rows: Rows,
}

impl Replay {
    pub async fn execute(&self, cli: &Cli) -> Result<(), Fault> {
        let config = cli.configure()?;
        let section = config.chosen_outbox(self.choice.outbox.as_deref())?;
        let pipeline = config.pipeline(section)?;
        let pipeline = if self.dry_run { pipeline.read_only() } else { pipeline };
        let (kafka, topic) = (config.kafka()?, self.to_topic.as_deref().map(str::trim));
        topic.map(|topic| check_destination(&config, topic)).transpose()?;
        let admin = admin(section, &config.database()?).await?;
        let window = self.rows.window(&admin.calendar().await?)?;
        let total = admin.count_processed(&window).await?;
        let history = admin.history(&window, None, pipeline.max_payload_bytes).await?;
        let to = Destination { kafka: (!self.dry_run).then_some(&kafka), topic, rate: self.rate };
        let (done, ending) = run(replay::Replay::new(history, &pipeline, &to), total).await;
        let result = json!({ "window": window, "dry_run": self.dry_run, "replayed": done });
        self.choice.show(&result, || {
            format!(
                "Rows: {}.\n{}",
                printable(&window::describe(&window)),
                summary(&done, self.dry_run)
            )
        })?;
        ending.map_err(|fault| match done.resume_from_id.filter(|_| done.events > 0) {
            None => fault,
            Some(id) => {
                let remedy = format!("{}; to go on from here, give --from-id {id}", fault.remedy());
                Fault::new(fault.scope(), fault.cause(), remedy)
            }
        })?;
        match done.failed {
            0 => Ok(()),
            failed => Err(Fault::new(
                Scope::Row,
                format!("{} can't be published today", count(failed, "row")),
                "restore their schemas or raise the topic's limit, and replay them by id",
            )),
        }
    }
}

/// What was done, and why it ended early if it did.
pub async fn run(mut replay: replay::Replay<'_>, total: u64) -> (Replayed, Result<(), Fault>) {
    let progress = Progress::new("Replaying", Some(total));
    let ending = tokio::select! {
        ending = replay.run(|rows| progress.advance(rows)) => ending,
        Ok(()) = tokio::signal::ctrl_c() => {
            Err(Fault::new(Scope::Process, "the replay was interrupted", "run it again"))
        }
    };
    (replay.outcome(), ending)
}

pub fn summary(done: &Replayed, is_dry_run: bool) -> String {
    let verb = if is_dry_run { "Would send" } else { "Sent" };
    let sent = done
        .topics
        .iter()
        .map(|(topic, events)| format!("{verb} {} to {topic}.", count(*events, "event")));
    let mut lines = Vec::from_iter(sent);
    if lines.is_empty() {
        lines.push(format!("{verb} nothing."));
    }
    if done.dead_letters_left_out > 0 {
        lines.push(format!("Left out {}.", count(done.dead_letters_left_out, "dead letter")));
    }
    if done.failed > 0 {
        let failures = done.failures.iter().map(|it| [it.id.to_string(), it.detail.clone()]);
        lines.push(table(["Id", "Not sent because"], failures));
    }
    lines.join("\n")
}

/// A stray record on a checkpoint topic could mislead the next owner.
fn check_destination(config: &Config, topic: &str) -> Result<(), Fault> {
    check_topic_name("--to-topic", topic)?;
    let mut reserved =
        config.outboxes.iter().flat_map(|it| [&it.dead_letter_topic, &it.checkpoint_topic]);
    if reserved.any(|name| name.as_deref().map(str::trim) == Some(topic)) {
        let cause = format!("the topic {topic} is for dead letters or checkpoints");
        return Err(Fault::new(Scope::Configuration, cause, "give --to-topic another"));
    }
    Ok(())
}

use std::collections::BTreeMap;

use clap::Args;
use jiff::SignedDuration;
use outbox_relay::{
    Database, Fault,
    ops::lag::{self, Lag},
};
use outbox_sql::admin::{Admin, PendingRow, Replica, Selection};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::task::block_in_place;

use super::{
    Cli,
    shared::{Choice, admin},
    status_of_inbox::InboxReport,
};
use crate::{
    config::{Config, OutboxSection},
    output::{count, fields, table},
};

/// Show each outbox's owner, backlog, what is held and why, and its dead letters, and each inbox's lag
#[derive(Args)]
#[command(after_help = "Examples:
  outbox-relay status
  outbox-relay status --group billing --group shipping --json

It reads the database, so it works from anywhere, and whether or not a relay runs.")]
pub struct Status {
    /// Also show this consumer group's lag on the outbox's topics
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    group: Vec<String>,

    /// Show only this inbox
    #[arg(long, value_name = "NAME", conflicts_with_all = ["outbox", "group"])]
    inbox: Option<String>,

    #[command(flatten)]
    choice: Choice,
}

#[derive(Serialize)]
struct Report {
    name: String,
    owner: Option<String>,
    replicas: Vec<Replica>,
    #[serde(flatten)]
    told: OwnersAccount,
    backlog_rows: Option<u64>,
    backlog_age_seconds: Option<f64>,
    first_pending: Option<PendingRow>,
    /// Pending rows behind dead letters.
    held_rows: u64,
    open_dead_letters: u64,
    dead_letters_by_reason: BTreeMap<String, u64>,
    /// Skips, retries and discards that the owner has yet to carry out.
    open_requests: u64,
    groups: Vec<Lag>,
}

/// What only the owner knows. It leaves this in its lease.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct OwnersAccount {
    state: Option<String>,
    fault: Option<Told>,
    held_topics: Vec<HeldTopic>,
    waiting_rows: u64,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Told {
    scope: String,
    cause: String,
    remedy: String,
}

#[derive(Serialize, Deserialize)]
struct HeldTopic {
    topic: String,
    fault: Told,
}

impl Status {
    pub async fn execute(&self, cli: &Cli) -> Result<(), Fault> {
        let config = cli.configure()?;
        let database = config.database()?;
        let (mut reports, mut failure) = (Vec::new(), None);
        // What can be seen is shown, since this is asked when something is broken.
        let (outboxes, inboxes) = match (self.choice.outbox.as_deref(), self.inbox.as_deref()) {
            (None, None) => (config.chosen_outboxes(None)?, config.inboxes.iter().collect()),
            (_, Some(name)) => (Vec::new(), vec![config.chosen_inbox(Some(name))?]),
            (name, None) => (config.chosen_outboxes(name)?, Vec::new()),
        };
        for section in outboxes {
            let added = async {
                reports.push(Report::of(section, &database).await?);
                if let Some(report) = reports.last_mut() {
                    report.groups = block_in_place(|| self.lag(&config, section))?;
                }
                Ok::<_, Fault>(())
            };
            if let Err(fault) = added.await {
                failure.get_or_insert(fault);
            }
        }
        let mut of_inboxes = Vec::new();
        for section in inboxes {
            match InboxReport::of(section, &config, &database).await {
                Ok(report) => of_inboxes.push(report),
                Err(fault) => _ = failure.get_or_insert(fault),
            }
        }
        if !(reports.is_empty() && of_inboxes.is_empty()) {
            self.choice.show(&json!({ "outboxes": reports, "inboxes": of_inboxes }), || {
                let texts = reports.iter().map(Report::text);
                Vec::from_iter(texts.chain(of_inboxes.iter().map(InboxReport::text))).join("\n\n")
            })?;
        }
        failure.map_or(Ok(()), Err)
    }

    fn lag(&self, config: &Config, section: &OutboxSection) -> Result<Vec<Lag>, Fault> {
        if self.group.is_empty() {
            return Ok(Vec::new());
        }
        let router = config.router(section)?;
        lag::measure(&config.kafka()?, &router, &self.group)
    }
}

impl Report {
    async fn of(section: &OutboxSection, database: &Database) -> Result<Self, Fault> {
        let admin = admin(section, database).await?;
        Self::read(section, &admin).await.map_err(|fault| section.blame(fault))
    }

    async fn read(section: &OutboxSection, admin: &Admin) -> Result<Self, Fault> {
        let owner = admin.owner().await?;
        let replicas = admin.replicas(owner.as_ref()).await?;
        let (owner, told) = owner.map(|owner| (owner.name, owner.status)).unzip();
        let (backlog, unresolved) = (admin.backlog().await?, admin.unresolved().await?);
        let by_reason = admin.count_dead_letters(&Selection::default()).await?;
        Ok(Self {
            name: section.name.clone(),
            owner,
            replicas,
            told: told.and_then(|told| serde_json::from_value(told).ok()).unwrap_or_default(),
            backlog_rows: backlog.map(|backlog| backlog.rows),
            backlog_age_seconds: backlog.and_then(|it| it.oldest_age).map(|age| age.as_secs_f64()),
            first_pending: admin.first_pending(i64::MIN, i64::MAX).await?,
            held_rows: admin.held_rows().await?,
            open_dead_letters: by_reason.iter().map(|(_, count)| count).sum(),
            dead_letters_by_reason: by_reason.into_iter().collect(),
            open_requests: unresolved.requests,
            groups: Vec::new(),
        })
    }

    fn text(&self) -> String {
        let OwnersAccount { state, fault, held_topics, waiting_rows } = &self.told;
        let nobody = "none: no relay is running, or it is in its quiet hours";
        let mut lines = vec![("Owner", self.owner.clone().unwrap_or_else(|| nobody.into()))];
        lines.extend(state.clone().map(|state| ("State", state)));
        let of_topics = held_topics.iter().map(|held| &held.fault);
        let other = fault.iter().filter(|fault| of_topics.clone().all(|held| held != *fault));
        for Told { cause, remedy, .. } in other.chain(of_topics.clone()) {
            lines.extend([("Why", cause.clone()), ("Remedy", remedy.clone())]);
        }
        lines.extend(self.replicas.iter().map(|replica| ("Replica", describe(replica))));
        lines.push(("Backlog", self.backlog()));
        lines.extend(self.first_pending.iter().map(|row| {
            ("First pending", format!("row {}, {} of {}", row.id, row.event_type, row.aggregate_id))
        }));
        lines.extend(held_topics.iter().map(|held| ("Held", format!("the topic {}", held.topic))));
        if *waiting_rows > 0 {
            let rows = count(*waiting_rows, "row");
            lines.push(("Held", format!("{rows} for a schema or a transform")));
        }
        if self.held_rows > 0 {
            let or_more = self.held_rows >= Admin::COUNTED_HELD_ROWS as u64;
            let rows = count(self.held_rows, "row") + if or_more { " or more" } else { "" };
            lines.push(("Held", format!("{rows} behind dead letters")));
        }
        lines.push(("Dead letters", self.dead_letters()));
        if self.open_requests > 0 {
            lines.push(("Requests", format!("{} for the owner to carry out", self.open_requests)));
        }
        format!("Outbox {}\n{}{}", self.name, fields(lines), self.lag())
    }

    fn backlog(&self) -> String {
        match (self.backlog_rows, self.backlog_age_seconds) {
            (None, _) => "unknown".into(),
            (Some(rows @ 1..), Some(age)) => {
                let age = SignedDuration::from_secs(age as i64);
                format!("{}, the oldest {age:#} old", count(rows, "row"))
            }
            (Some(rows), _) => count(rows, "row"),
        }
    }

    fn dead_letters(&self) -> String {
        let reasons = self.dead_letters_by_reason.iter().map(|(why, n)| format!("{n} {why}"));
        match self.open_dead_letters {
            0 => "none open".into(),
            open => format!("{open} open: {}", Vec::from_iter(reasons).join(", ")),
        }
    }

    fn lag(&self) -> String {
        if self.groups.is_empty() {
            return String::new();
        }
        let rows = self.groups.iter().cloned().map(|Lag { group, topic, lag }| {
            [group, topic, lag.map_or_else(|| "no offsets".into(), |lag| lag.to_string())]
        });
        format!("\n\n{}", table(["Group", "Topic", "Lag"], rows))
    }
}

fn describe(replica: &Replica) -> String {
    let Replica { name, role, version, differing_settings, not_ready } = replica;
    let mut text = format!("{name}, {role}, version {}", version.as_deref().unwrap_or("unknown"));
    match differing_settings.as_deref().filter(|_| *role != "owner") {
        None => {}
        Some([]) => text += ", with the owner's settings",
        Some(names) => text += &format!(", differs from the owner in {}", names.join(", ")),
    }
    not_ready.iter().fold(text, |text, why| format!("{text}; not ready: {why}"))
}

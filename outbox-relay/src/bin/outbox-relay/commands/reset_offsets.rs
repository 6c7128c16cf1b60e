use clap::Args;
use outbox_relay::{
    Fault, Scope,
    ops::offsets::{InboxOffsets, Progress},
};
use serde::Serialize;
use serde_json::json;

use super::Cli;
use crate::output::{count, print, print_json, table};

/// Say where an inbox's partitions go on
#[derive(Args)]
#[command(after_help = "Examples:
  outbox-relay reset-offsets --to earliest --dry-run
  outbox-relay reset-offsets --topic payments --partition 3 --to 1042

Without --partition it moves only partitions that are stopped or were never read.
Moving back applies records again, and moving on passes over them. A running relay follows within seconds.")]
pub struct ResetOffsets {
    /// earliest, latest, stored (the offset that the stop names) or, for one partition, an offset
    #[arg(long, value_name = "WHERE", value_parser = place)]
    to: Place,

    /// Only this topic
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,

    /// Just this partition, even if it is not stopped
    #[arg(long, value_name = "NUMBER")]
    partition: Option<i32>,

    /// Which inbox, where the configuration has several
    #[arg(long, value_name = "NAME")]
    inbox: Option<String>,

    /// Show what would move, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy)]
enum Place {
    Earliest,
    Latest,
    Stored,
    Offset(i64),
}

#[derive(Serialize)]
struct Move<'a> {
    topic: &'a str,
    partition: i32,
    from: Option<i64>,
    to: i64,
}

impl ResetOffsets {
    pub async fn execute(&self, cli: &Cli) -> Result<(), Fault> {
        let config = cli.configure()?;
        let section = config.chosen_inbox(self.inbox.as_deref())?;
        let offsets = InboxOffsets::of(&section.inbox(), &config.database()?, &config.kafka()?);
        let offsets = offsets.map_err(|fault| section.blame(fault))?;
        let all = offsets.progress().await.map_err(|fault| section.blame(fault))?;
        let mut moves = Vec::new();
        for progress in self.chosen(&all)? {
            let to = match self.to {
                Place::Earliest => progress.first_offset,
                Place::Latest => progress.end_offset,
                Place::Stored => progress.check(progress.stored_offset)?,
                Place::Offset(offset) => progress.check(offset)?,
            };
            let to = match self.to {
                _ if self.dry_run => to,
                Place::Stored => offsets.resume(progress).await?,
                _ => offsets.reset(progress, to).await.map(|()| to)?,
            };
            let Progress { topic, partition, next_offset: from, .. } = progress;
            moves.push(Move { topic, partition: *partition, from: *from, to });
        }
        if self.json {
            return print_json(&json!({ "dry_run": self.dry_run, "partitions": moves }));
        }
        print(self.text(&moves))
    }

    fn chosen<'a>(&self, all: &'a [Progress]) -> Result<Vec<&'a Progress>, Fault> {
        let wrong = |cause, remedy| Err(Fault::new(Scope::Configuration, cause, remedy));
        let is_named = |it: &&Progress| {
            self.topic.as_ref().is_none_or(|topic| topic.trim() == it.topic)
                && self.partition.is_none_or(|partition| partition == it.partition)
        };
        let mut named = Vec::from_iter(all.iter().filter(is_named));
        match (named.len(), self.partition, self.to) {
            (0, ..) => {
                return wrong("the inbox reads no such partition", "see `outbox-relay status`");
            }
            (2.., Some(_), _) => return wrong("several topics have that partition", "add --topic"),
            (_, None, Place::Offset(_)) => {
                return wrong("an offset belongs to one partition", "add --partition");
            }
            (_, None, _) => named.retain(|it| it.fault.is_some() || it.next_offset.is_none()),
            (_, Some(_), _) => {}
        }
        Ok(named)
    }

    fn text(&self, moves: &[Move<'_>]) -> String {
        if moves.is_empty() {
            return "No partition is stopped or unread. To move one all the same, name it with --partition.".into();
        }
        let rows = moves.iter().map(|Move { topic, partition, from, to }| {
            let from = from.map_or("none".into(), |from| from.to_string());
            [(*topic).into(), partition.to_string(), from, to.to_string()]
        });
        let verb = if self.dry_run { "Would move" } else { "Moved" };
        let table = table(["Topic", "Partition", "From", "To"], rows);
        format!("{table}\n{verb} {}.", count(moves.len() as u64, "partition"))
    }
}

fn place(text: &str) -> Result<Place, &'static str> {
    match &*text.trim().to_ascii_lowercase() {
        "earliest" => Ok(Place::Earliest),
        "latest" => Ok(Place::Latest),
        "stored" => Ok(Place::Stored),
        other => other
            .parse()
            .map(Place::Offset)
            .map_err(|_| "write earliest, latest, stored or a number"),
    }
}

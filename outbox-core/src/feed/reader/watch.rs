//! Notices when a topic or a table is replaced under the feed, and has the table copied again.

use std::time::Duration;

use tokio::time::Instant;

use super::{Reader, Step};
use crate::{
    feed::{Changes, Snapshot, request_snapshot, requests, state::Watched},
    model::{Fault, Record, Scope},
};

/// Every table and topic is looked at this often.
const IDLE_INTERVAL: Duration = Duration::from_secs(10);
/// No record goes to a topic that was last looked at longer ago than this.
const BUSY_INTERVAL: Duration = Duration::from_secs(1);
const NEW_STORAGE: &str = "was emptied, rewritten, restored or created again";

impl Reader {
    pub(super) async fn watch(&mut self, step: &mut Step) -> Result<(), Fault> {
        let feed = self.feed.clone();
        self.state
            .watched
            .retain(|topic, _| feed.settings.tables.iter().any(|it| *it.topic == *topic));
        let mut replaced = Vec::new();
        for (table, own) in feed.settings.tables.iter().enumerate() {
            let old = self.state.watched.get(&*own.topic).cloned().unwrap_or_default();
            if self.watched_at.get(&own.topic).is_some_and(|(_, at)| at.elapsed() < IDLE_INTERVAL) {
                continue;
            }
            let topic = feed.topic_keys.describe(&own.topic).await?;
            let storage =
                if self.is_polled() { feed.tables.storage_id(table).await? } else { None };
            let has_new_topic = old
                .topic
                .as_ref()
                .zip(topic.as_ref())
                .is_some_and(|(old, new)| old.id != new.id || old.partitions > new.partitions);
            let has_new_storage =
                old.storage.as_ref().zip(storage.as_ref()).is_some_and(|(old, new)| old != new);
            if self.table_state(table).is_some() && (has_new_topic || has_new_storage) {
                if has_new_storage && !self.has_request(table) {
                    // A snapshot accepts any layout, and only an operator may do that.
                    self.check_layout(table).await?;
                }
                if has_new_storage && feed.settings.changes == Changes::Id {
                    let highest = self.highest_stamp(table, None, None).await?;
                    self.note_id_gap(table, highest, NEW_STORAGE, step);
                }
                let what =
                    if has_new_topic { "has a topic that was created again" } else { NEW_STORAGE };
                tracing::warn!(
                    feed = feed.name,
                    table = own.name,
                    "the topic may not be a copy of the table, because the table {what}"
                );
                replaced.push(own.name.clone());
            }
            let new = Watched {
                topic: old.topic.clone().filter(|_| !has_new_topic).or(topic),
                storage: storage.or(old.storage.clone()),
            };
            step.must_be_marked |= new != old;
            self.state.watched.insert(own.topic.to_string(), new);
            self.watched_at.insert(own.topic.clone(), (Instant::now(), Instant::now()));
        }
        if !replaced.is_empty() && feed.settings.snapshot == Snapshot::Initial {
            request_snapshot(&*feed.progress, &replaced).await?;
            self.requests = requests::read(&*feed.progress).await?.1;
        }
        Ok(())
    }

    /// Has the next step look at this table and its topic.
    pub(super) fn watch_next(&mut self, table: usize) {
        self.watched_at.remove(&self.feed.settings.tables[table].topic);
        self.review_at = Instant::now();
    }

    /// Keeps each key in the partition that it has always had. If it moved to one that was added, its
    /// old row would stay behind for good.
    pub(super) async fn pin_partitions(&mut self, records: &mut [Record]) -> Result<(), Fault> {
        for run in records.chunk_by_mut(|a, b| a.topic() == b.topic()) {
            let name = run[0].topic();
            let known = self.state.watched.get(name).and_then(|it| it.topic.as_ref());
            if let Some((checked_at, _)) = self
                .watched_at
                .get_mut(name)
                .filter(|(at, _)| known.is_none() || at.elapsed() >= BUSY_INTERVAL)
            {
                let topic = self.feed.topic_keys.describe(name).await?;
                if topic.is_some_and(|now| known.is_none_or(|known| known.id != now.id)) {
                    return Err(Fault::new(
                        Scope::Connection,
                        format!("the topic {name} is new"),
                        "none: the feed looks at it again",
                    ));
                }
                *checked_at = Instant::now();
            }
            run.iter_mut().for_each(|record| record.partitions = known.map(|it| it.partitions));
        }
        Ok(())
    }
}

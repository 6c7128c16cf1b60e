//! An inbox's stored offsets, beside what Kafka has.

use outbox_core::inbox::Partition;
use outbox_sql::inbox::{InboxStore, Stop};
use serde::Serialize;

use crate::{
    Database, Fault, Inbox, Kafka, Scope,
    inbox::{Subscription, fetcher::Fetcher, start},
};

/// Looks at one inbox from outside its group.
pub struct InboxOffsets {
    name: String,
    store: InboxStore,
    subscription: Subscription,
}

/// How far one partition has come.
#[derive(Debug, Serialize)]
#[allow(missing_docs)]
pub struct Progress {
    pub topic: String,
    pub partition: i32,
    /// The replica that claimed it last, which need not be running.
    pub holder: Option<String>,
    /// `None` until a replica has claimed it.
    pub next_offset: Option<i64>,
    pub first_offset: i64,
    pub end_offset: i64,
    pub lag_records: u64,
    /// Why it is stopped.
    pub fault: Option<Fault>,
    /// The offset that it has, or that a claim would give it.
    #[serde(skip)]
    pub stored_offset: i64,
    #[serde(skip)]
    topic_id: Option<String>,
    #[serde(skip)]
    stop: Option<Stop>,
}

impl InboxOffsets {
    /// This does not connect.
    pub fn of(inbox: &Inbox, database: &Database, kafka: &Kafka) -> Result<Self, Fault> {
        let (store, subscription) = (inbox.store(database)?, inbox.subscription(kafka)?);
        Ok(Self { name: inbox.name.clone(), store, subscription })
    }

    /// Every partition of the inbox's topics.
    pub async fn progress(&self) -> Result<Vec<Progress>, Fault> {
        self.store.require_tables().await?;
        progress(&self.name, &self.store, &self.subscription).await
    }

    /// How many dead letters are open.
    pub async fn open_dead_letters(&self) -> Result<u64, Fault> {
        self.store.count_dead_letters(&Default::default()).await
    }

    /// Has a partition go on from an offset that Kafka has.
    pub async fn reset(&self, of: &Progress, offset: i64) -> Result<(), Fault> {
        let partition = Partition { topic: of.topic.as_str().into(), number: of.partition };
        self.store.reset(&partition, offset, of.topic_id.as_deref()).await
    }

    /// Has a partition go on from its stored offset, or from that of the group that had it before.
    pub async fn resume(&self, of: &Progress) -> Result<i64, Fault> {
        let partition = Partition { topic: of.topic.as_str().into(), number: of.partition };
        if of.stop == Some(Stop::OtherGroup)
            && let Some(offset) = self.store.take_over(&partition, of.topic_id.as_deref()).await?
        {
            return Ok(offset);
        }
        self.reset(of, of.stored_offset).await.map(|()| of.stored_offset)
    }

    /// What keeps every record from being applied, as far as the database shows it.
    pub async fn target_fault(&self) -> Option<Fault> {
        self.store.open().await.err()
    }
}

impl Progress {
    /// Fails unless a partition can go on from this offset.
    pub fn check(&self, offset: i64) -> Result<i64, Fault> {
        let Self { topic, partition, first_offset: first, end_offset: end, .. } = self;
        if (*first..=*end).contains(&offset) {
            return Ok(offset);
        }
        let cause = format!("partition {partition} of {topic} has no offset {offset}");
        Err(Fault::new(Scope::Configuration, cause, format!("choose from {first} to {end}")))
    }
}

pub(super) async fn progress(
    name: &str,
    store: &InboxStore,
    subscription: &Subscription,
) -> Result<Vec<Progress>, Fault> {
    // In this order no offset can be past the end that it is compared with.
    let stored = store.offsets().await?;
    let fetcher = Fetcher::new(subscription)?;
    let ranges = fetcher.ranges(&fetcher.partitions().await?).await?;
    let ids = fetcher.topic_ids(ranges.keys()).await?;
    // A user who may not see the group can still see the rest.
    let copies = start::copies(&fetcher, &ranges, &stored).await.unwrap_or_default();
    let rows = start::first_rows(store, (&ranges, &ids), &copies).await?.into_iter().map(
        |(partition, first)| {
            let (range, stored, topic_id) =
                (ranges[&partition], stored.get(&partition), ids.get(&partition.topic));
            let mut row = start::review(stored.cloned().unwrap_or(first.clone()), range, topic_id);
            match row.stop {
                Some(Stop::OtherGroup) => row.next_offset = row.next_offset.max(first.next_offset),
                Some(Stop::NewTopic) => row.next_offset = range.first,
                _ => {}
            }
            Progress {
                topic: partition.topic.to_string(),
                partition: partition.number,
                holder: Some(row.holder.clone()).filter(|it| !it.is_empty()),
                next_offset: stored.map(|stored| stored.next_offset),
                first_offset: range.first,
                end_offset: range.end,
                lag_records: range.lag(row.next_offset),
                fault: start::fault(name, &partition, &row, range),
                stored_offset: row.next_offset,
                topic_id: topic_id.cloned(),
                stop: row.stop,
            }
        },
    );
    Ok(rows.collect())
}

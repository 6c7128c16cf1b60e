//! Publishes processed rows again. Its producer is its own and has no transactional id, and it
//! writes nothing to the database, so the owner does not notice it.

use std::{
    collections::{BTreeMap, VecDeque},
    num::NonZeroU32,
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use outbox_core::pipeline::{Pipeline, Prepared, as_replay};
use outbox_sql::admin::History;
use serde::Serialize;
use tokio::time::{Instant, sleep_until};

use crate::{Fault, Kafka, Outcome, Publisher, Record, Scope, Shipment};

const SENDS_PER_SECOND: u32 = 10;
const MAX_RECORDS_PER_SEND: u32 = 2_048;
const PATIENCE: Duration = Duration::from_secs(30);
const LISTED_FAILURES: usize = 100;

/// Where a replay goes, and how fast.
pub struct Destination<'a> {
    /// `None` for a dry run.
    pub kafka: Option<&'a Kafka>,
    /// In place of each event's own.
    pub topic: Option<&'a str>,
    /// Events a second.
    pub rate: NonZeroU32,
}

/// What a replay has done so far.
#[derive(Debug, Default, Serialize)]
pub struct Replayed {
    /// Events that Kafka has acknowledged, or that a dry run would send.
    pub events: u64,
    /// The same by topic.
    pub topics: BTreeMap<String, u64>,
    /// Rows that were left out because they are dead letters.
    pub dead_letters_left_out: u64,
    /// Rows that the pipeline or the broker does not take today.
    pub failed: u64,
    /// The first of those.
    pub failures: Vec<Failure>,
    /// If it is unfinished, the id from which to go on.
    pub resume_from_id: Option<i64>,
}

/// A row that was not sent.
#[derive(Debug, Serialize)]
#[allow(missing_docs)]
pub struct Failure {
    pub id: i64,
    pub detail: String,
}

/// A replay under way.
pub struct Replay<'a> {
    history: History<'a>,
    pipeline: &'a Pipeline,
    publisher: Option<Arc<dyn Publisher>>,
    topic: Option<Arc<str>>,
    rate: NonZeroU32,
    started_at: String,
    queue: VecDeque<Record>,
    /// It shrinks after a refusal, until the refused record goes alone.
    records_per_send: usize,
    next_send_at: Instant,
    done: Replayed,
}

impl<'a> Replay<'a> {
    /// It sends nothing before [`Replay::run`].
    pub fn new(history: History<'a>, pipeline: &'a Pipeline, to: &Destination<'_>) -> Self {
        Self {
            history,
            pipeline,
            publisher: to.kafka.map(Kafka::publisher),
            topic: to.topic.map(Into::into),
            rate: to.rate,
            started_at: format!("{:.0}", Timestamp::now()),
            queue: VecDeque::new(),
            records_per_send: usize::MAX,
            next_send_at: Instant::now(),
            done: Replayed::default(),
        }
    }

    /// Tells `advance` of each few rows. If it fails or is dropped, the outcome says how far it got.
    pub async fn run(&mut self, advance: impl Fn(u64)) -> Result<(), Fault> {
        while let Some(page) = self.history.next_page().await? {
            advance(self.history.dead_letters - self.done.dead_letters_left_out);
            self.done.dead_letters_left_out = self.history.dead_letters;
            let events = page.into_iter().map(|row| row.event).collect();
            let mut rows = self.pipeline.prepare(events).await;
            let rest = rows.split_off(rows.iter().take_while(|it| it.outage().is_none()).count());
            for Prepared { record, wait } in rows {
                match (record.rejection(), wait) {
                    (Some(why), _) => {
                        self.fail(&record, format!("{}: {}", why.reason(), why.detail()))
                    }
                    (None, Some(fault)) => self.fail(&record, fault.cause().into()),
                    (None, None) => {
                        self.queue.push_back(as_replay(
                            record,
                            self.topic.as_ref(),
                            &self.started_at,
                        ));
                    }
                }
            }
            while !self.queue.is_empty() {
                let before = self.queue.len();
                self.send_some().await?;
                advance((before - self.queue.len()) as u64);
            }
            if let Some(Prepared { record, wait: Some(outage) }) = rest.into_iter().next() {
                self.done.resume_from_id = Some(id_of(&record));
                return Err(outage);
            }
        }
        self.done.resume_from_id = None;
        Ok(())
    }

    /// What it has done.
    pub fn outcome(self) -> Replayed {
        self.done
    }

    async fn send_some(&mut self) -> Result<(), Fault> {
        let usual = (self.rate.get() / SENDS_PER_SECOND).clamp(1, MAX_RECORDS_PER_SEND) as usize;
        let count = usual.min(self.records_per_send).min(self.queue.len());
        self.done.resume_from_id = self.queue.front().map(id_of);
        let mut shipment = Shipment::new(self.queue.drain(..count).collect());
        shipment.patience = PATIENCE;
        let outcomes = match &self.publisher {
            None => vec![Outcome::Acked; count],
            Some(publisher) => {
                // Time that was lost is not made up for with a burst.
                let send_at = self.next_send_at.max(Instant::now());
                self.next_send_at = send_at + Duration::from_secs(count as u64) / self.rate.get();
                sleep_until(send_at).await;
                publisher.publish(&shipment).await
            }
        };
        self.settle(shipment.records, outcomes)
    }

    fn settle(&mut self, records: Vec<Record>, outcomes: Vec<Outcome>) -> Result<(), Fault> {
        let (count, after) =
            (records.len(), records.last().map(|last| id_of(last).saturating_add(1)));
        let (mut again, mut fault, mut is_refused) = (Vec::new(), None, false);
        for (record, outcome) in records.into_iter().zip(outcomes) {
            match outcome {
                Outcome::Acked => {
                    self.done.events += 1;
                    *self.done.topics.entry(record.topic().into()).or_default() += 1;
                }
                Outcome::Refused(why) if count == 1 => {
                    self.fail(&record, format!("{}: {}", why.reason(), why.detail()));
                }
                other => {
                    is_refused |= matches!(other, Outcome::Refused(_));
                    if let Outcome::Failed(failure) = other {
                        fault.get_or_insert(failure);
                    }
                    again.push(record);
                }
            }
        }
        self.done.resume_from_id = again.first().map(id_of).or(after);
        if !again.is_empty() && !is_refused {
            let unexplained = || Fault::new(Scope::Connection, "Kafka took no record", "try again");
            return Err(fault.unwrap_or_else(unexplained));
        }
        self.records_per_send = if is_refused { count / 2 } else { count.saturating_mul(4) };
        again.into_iter().rev().for_each(|record| self.queue.push_front(record));
        Ok(())
    }

    fn fail(&mut self, record: &Record, detail: String) {
        self.done.failed += 1;
        if self.done.failures.len() < LISTED_FAILURES {
            self.done.failures.push(Failure { id: id_of(record), detail });
        }
    }
}

fn id_of(record: &Record) -> i64 {
    record.event().position().row_id()
}

//! One assignment of partitions: claim them, then fetch and apply until anything changes.

use std::{collections::BTreeMap, time::Duration};

use outbox_core::{
    backoff::Backoff,
    inbox::Partition,
    runtime::{Replica, Until},
};
use outbox_sql::inbox::{Statement, Stored};
use tokio::{sync::watch, time::Instant};

use super::{
    InboxTask,
    fetcher::{Fetcher, TopicIds},
    member::{Assignment, Member},
    ranges, start,
};
use crate::{Fault, Scope, State};

/// How soon an idle inbox notices a reset, a restore or a database that has gone.
const CHECK_INTERVAL: Duration = Duration::from_secs(3);
/// Enough to forget ids several times as fast as batches can add them.
const DELETES_IN_A_ROW: usize = 16;

/// The next offset of each partition.
pub(crate) type Offsets = BTreeMap<Partition, i64>;

pub(super) enum TermEnd {
    /// It was asked to run until there is nothing left, and there is not.
    Empty,
    /// The same, but for partitions that wait for an operator.
    Stopped(Fault),
    Interrupted,
}

/// What lasts from one term to the next.
#[derive(Default)]
pub(super) struct RetryState {
    pub backoff: Option<Backoff>,
    /// Where the records that failed last end. Other partitions' commits don't show that all is well.
    pub unproven: Offsets,
}

pub(super) struct Term<'a> {
    pub inbox: &'a InboxTask,
    pub member: &'a Member,
    pub replica: &'a Replica,
    pub statement: Statement,
    /// As the database has them, stopped partitions included.
    pub offsets: Offsets,
    /// Shrinks after a refusal, until the refused record goes alone, and grows back with each commit.
    pub batch_records: usize,
    pub retry_state: &'a mut RetryState,
    assignment: watch::Receiver<Assignment>,
    topic_ids: TopicIds,
    stopped: BTreeMap<Partition, Fault>,
}

/// What a term starts with.
struct Claimed {
    statement: Statement,
    offsets: Offsets,
    fetcher: Fetcher,
    topic_ids: TopicIds,
    stopped: BTreeMap<Partition, Fault>,
}

impl InboxTask {
    pub(super) async fn term(
        &self,
        member: &Member,
        replica: &Replica,
        retry_state: &mut RetryState,
    ) -> Result<TermEnd, Fault> {
        let mut assignment = member.assignment();
        let partitions = assignment.borrow_and_update().clone();
        if let Some([]) = partitions.as_deref() {
            *retry_state = RetryState::default();
            self.observer.idle(State::Standby, None);
            if replica.until == Until::Empty {
                return Ok(TermEnd::Empty);
            }
        }
        let claim = async {
            match partitions.filter(|partitions| !partitions.is_empty()) {
                Some(partitions) => self.claim(&partitions, member, replica).await,
                None => std::future::pending().await,
            }
        };
        let Claimed { statement, offsets, fetcher, topic_ids, stopped } = tokio::select! {
            biased;
            () = interruption(replica, assignment.clone()) => return Ok(TermEnd::Interrupted),
            claimed = claim => claimed?,
        };
        let term = Term {
            inbox: self,
            member,
            replica,
            statement,
            topic_ids,
            stopped,
            offsets,
            // So that a record which fails each time soon goes alone, and is named.
            batch_records: if retry_state.backoff.is_some() { 1 } else { self.batch_records },
            retry_state,
            assignment,
        };
        term.run(&fetcher).await
    }

    async fn claim(
        &self,
        partitions: &[Partition],
        member: &Member,
        replica: &Replica,
    ) -> Result<Claimed, Fault> {
        let statement = self.store.open().await?;
        let fetcher = Fetcher::new(&self.subscription)?;
        let (ranges, topic_ids) =
            (fetcher.ranges(partitions).await?, fetcher.topic_ids(partitions.iter()).await?);
        let mut read_before =
            start::copies(&fetcher, &ranges, &self.store.offsets().await?).await?;
        for (partition, offset) in member.reported() {
            read_before.entry(partition).and_modify(|it| *it = offset.max(*it)).or_insert(offset);
        }
        for (partition, first) in
            start::first_rows(&self.store, (&ranges, &topic_ids), &read_before).await?
        {
            self.store.claim(&partition, &Stored { holder: replica.name.clone(), ..first }).await?;
        }
        self.store.look_for_dead_letters().await?;
        let mut stored = self.store.offsets().await?;
        stored.retain(|partition, _| ranges.contains_key(partition));
        let offsets =
            Offsets::from_iter(stored.iter().map(|(at, it)| (at.clone(), it.next_offset)));
        // A replica that was paused could otherwise take a partition back from its successor.
        member.confirm(offsets.clone()).await?;
        // Asked again, since the former owner may have gone on until the claim.
        let ranges = fetcher.ranges(partitions).await?;
        let (mut readable, mut stopped) = (Offsets::new(), BTreeMap::new());
        for (partition, stored) in stored {
            let range = ranges[&partition];
            let reviewed = start::review(stored.clone(), range, topic_ids.get(&partition.topic));
            if reviewed != stored {
                self.store
                    .settle(
                        &partition,
                        &Stored { holder: replica.name.clone(), ..reviewed.clone() },
                    )
                    .await?;
            }
            match start::fault(self.observer.name(), &partition, &reviewed, range) {
                Some(fault) => drop(stopped.insert(partition, fault)),
                None => drop(readable.insert(partition, stored.next_offset)),
            }
        }
        fetcher.start(readable).await?;
        self.observer.claimed(stopped.clone().into_iter().collect());
        Ok(Claimed { statement, offsets, fetcher, topic_ids, stopped })
    }
}

impl Term<'_> {
    async fn run(mut self, fetcher: &Fetcher) -> Result<TermEnd, Fault> {
        let (mut checked_at, mut has_old_ids) = (Instant::now(), true);
        loop {
            let fetched = tokio::select! {
                biased;
                () = self.interruption() => {
                    return Ok(TermEnd::Interrupted);
                }
                fetched = fetcher.fetch() => fetched?,
            };
            let (is_idle, is_due) =
                (fetched.messages.is_empty(), checked_at.elapsed() > CHECK_INTERVAL);
            // After the fetch, which would go on in a topic that was made anew and is long enough.
            let is_same_topic = async {
                let is_needed = is_due || !is_idle;
                Ok(!is_needed || fetcher.topic_ids(self.offsets.keys()).await? == self.topic_ids)
            };
            let (is_same_topic, verdicts): (Result<_, Fault>, _) = tokio::select! {
                biased;
                both = async { tokio::join!(is_same_topic, self.judge(&fetched.messages)) } => both,
                () = self.interruption() => return Ok(TermEnd::Interrupted),
            };
            if !is_same_topic? || !self.apply(&fetched, verdicts).await? {
                return Ok(TermEnd::Interrupted);
            }
            if is_due {
                self.check_offsets().await?;
                checked_at = Instant::now();
            }
            // A record that fails each time comes long before the first check.
            if is_due && is_idle {
                self.clear_retry_state();
            }
            if is_due || has_old_ids {
                has_old_ids = self.forget_old_ids().await?;
            }
            if is_idle && self.replica.until == Until::Empty && self.is_empty(fetcher).await? {
                return Ok(self
                    .stopped
                    .into_values()
                    .next()
                    .map_or(TermEnd::Empty, TermEnd::Stopped));
            }
        }
    }

    pub async fn interruption(&self) {
        interruption(self.replica, self.assignment.clone()).await;
    }

    pub fn is_interrupted(&self) -> bool {
        let has_changed = self.assignment.has_changed().unwrap_or(true);
        has_changed || self.replica.is_stopping() || self.replica.is_quiet()
    }

    pub fn clear_retry_state(&mut self) {
        *self.retry_state = RetryState::default();
        self.inbox.observer.stalled(None);
    }

    pub async fn check_offsets(&self) -> Result<(), Fault> {
        let stored = self.inbox.store.offsets().await?;
        let is_as_known = |(partition, offset): (&Partition, &i64)| {
            let stored = stored.get(partition);
            stored.is_some_and(|it| it.next_offset == *offset && it.holder == self.replica.name)
        };
        if self.offsets.iter().all(is_as_known) { Ok(()) } else { Err(fenced()) }
    }

    async fn forget_old_ids(&self) -> Result<bool, Fault> {
        for _ in 0..DELETES_IN_A_ROW {
            if !self.inbox.store.forget_old_ids().await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn is_empty(&self, fetcher: &Fetcher) -> Result<bool, Fault> {
        let readable = self.offsets.keys().filter(|it| !self.stopped.contains_key(it));
        let ranges = fetcher.ranges(&Vec::from_iter(readable.cloned())).await?;
        Ok(ranges::lag(&ranges, &self.offsets) == Some(0))
    }
}

async fn interruption(replica: &Replica, mut assignment: watch::Receiver<Assignment>) {
    tokio::select! {
        () = replica.stopping() => {}
        () = replica.until_quiet(true) => {}
        Ok(()) = assignment.changed() => {}
    }
}

pub(super) fn fenced() -> Fault {
    Fault::new(
        Scope::Connection,
        "another replica claimed a partition, or its stored offset moved",
        "none after a rebalance, a reset or a restore; otherwise check that all replicas use one cluster",
    )
}

//! One assignment of partitions: claim them, then fetch and apply until anything changes.

use std::{collections::BTreeMap, time::Duration};

use outbox_core::internal::{Replica, Setback, Until, inbox::Partition};
use outbox_sql::inbox::Statement;
use tokio::{sync::watch, time::Instant};

use super::{
    InboxWorker,
    fetcher::Fetcher,
    member::{Assignment, Member},
    ranges,
};
use crate::{Fault, Scope, State};

/// How soon an idle inbox notices a reset, a restore or a database that has gone.
const CHECK_INTERVAL: Duration = Duration::from_secs(3);
/// Enough to forget ids several times as fast as batches can add them.
const DELETES_IN_A_ROW: usize = 16;

/// The next offset of each partition.
pub(super) type Offsets = BTreeMap<Partition, i64>;

pub(super) enum TermEnd {
    /// It was asked to run until there is nothing left, and there is not.
    Empty,
    Interrupted,
}

/// What lasts from one term to the next.
#[derive(Default)]
pub(super) struct Trouble {
    pub setback: Option<Setback>,
    /// Where the records that failed last end. Other partitions' commits don't show that all is well.
    pub unproven: Offsets,
}

pub(super) struct Term<'a> {
    pub inbox: &'a InboxWorker,
    pub member: &'a Member,
    pub replica: &'a Replica,
    pub statement: Statement,
    /// As the database has them, stopped partitions included.
    pub offsets: Offsets,
    /// Shrinks after a refusal, until the guilty record goes alone, and grows back with each commit.
    pub batch_records: usize,
    pub trouble: &'a mut Trouble,
    assignment: watch::Receiver<Assignment>,
    has_stopped_partitions: bool,
}

impl InboxWorker {
    pub(super) async fn term(
        &self,
        member: &Member,
        replica: &Replica,
        trouble: &mut Trouble,
    ) -> Result<TermEnd, Fault> {
        let mut assignment = member.assignment();
        let partitions = assignment.borrow_and_update().clone();
        if let Some([]) = partitions.as_deref() {
            *trouble = Trouble::default();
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
        let (statement, offsets, fetcher) = tokio::select! {
            biased;
            () = interruption(replica, assignment.clone()) => return Ok(TermEnd::Interrupted),
            claimed = claim => claimed?,
        };
        let term = Term {
            inbox: self,
            member,
            replica,
            statement,
            has_stopped_partitions: fetcher.partitions() < offsets.len(),
            offsets,
            // So that a record which fails each time soon goes alone, and is named.
            batch_records: if trouble.setback.is_some() { 1 } else { self.batch_records },
            trouble,
            assignment,
        };
        term.run(&fetcher).await
    }

    async fn claim(
        &self,
        partitions: &[Partition],
        member: &Member,
        replica: &Replica,
    ) -> Result<(Statement, Offsets, Fetcher), Fault> {
        let statement = self.store.open().await?;
        let mut fetcher = Fetcher::new(&self.subscription)?;
        let ranges = fetcher.ranges(partitions).await?;
        for (partition, range) in &ranges {
            self.store.claim(partition, &replica.name, range.first).await?;
        }
        let mut stored = self.store.offsets().await?;
        stored.retain(|partition, _| ranges.contains_key(partition));
        let offsets =
            Offsets::from_iter(stored.iter().map(|(at, it)| (at.clone(), it.next_offset)));
        // A replica that was paused could otherwise take a partition back from its successor.
        member.confirm(offsets.clone()).await?;
        // Asked again, since the former owner may have gone on until the claim.
        let ranges = fetcher.ranges(partitions).await?;
        let (mut readable, mut stopped) = (Offsets::new(), Vec::new());
        for (partition, stored) in stored {
            match ranges[&partition].fault(self.observer.name(), &partition, &stored) {
                Some(fault) => {
                    self.store.stop(&partition, &replica.name).await?;
                    stopped.push((partition, fault));
                }
                None => drop(readable.insert(partition, stored.next_offset)),
            }
        }
        fetcher.start(readable).await?;
        self.observer.claimed(stopped);
        Ok((statement, offsets, fetcher))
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
            if !self.apply(&fetched).await? {
                return Ok(TermEnd::Interrupted);
            }
            let (is_idle, is_due) =
                (fetched.messages.is_empty(), checked_at.elapsed() > CHECK_INTERVAL);
            if is_due {
                self.check_offsets().await?;
                checked_at = Instant::now();
            }
            // A record that fails each time comes long before the first check.
            if is_due && is_idle {
                self.forget_trouble();
            }
            if is_due || has_old_ids {
                has_old_ids = self.forget_old_ids().await?;
            }
            if is_idle && self.replica.until == Until::Empty && self.is_empty(fetcher).await? {
                return Ok(TermEnd::Empty);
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

    pub fn forget_trouble(&mut self) {
        *self.trouble = Trouble::default();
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
        let ranges = fetcher.ranges(&Vec::from_iter(self.offsets.keys().cloned())).await?;
        Ok(!self.has_stopped_partitions && ranges::lag(&ranges, &self.offsets) == Some(0))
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

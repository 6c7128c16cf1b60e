use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::Serialize;

use super::{InboxMetrics, Message, Partition};
use crate::{
    Fault, Reason, Rejection, Scope, State,
    observe::{RecentFaults, set_if_known},
};

/// The state of one inbox, as this process sees it.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct InboxStatus {
    /// The inbox's name.
    pub name: String,
    /// What it is doing. A standby is a member of the group that has no partition.
    pub state: State,
    /// Why it is stalled or holding records, or else its `schema_fault`.
    pub fault: Option<Fault>,
    /// How many partitions the group has given this process.
    pub assigned_partitions: usize,
    /// Records that this process has applied.
    pub applied: u64,
    /// Records that it has dropped as repeats.
    pub repeats: u64,
    /// Records that it has passed over for `event_types` or `on_tombstone`.
    pub filtered: u64,
    /// Records that it has applied and that have no event id, so that a repeat of them is not known.
    pub without_id: u64,
    /// Records that it has sent to the dead-letter topic.
    pub dead_lettered: u64,
    /// Offsets not yet applied on its partitions, or `None` while that is unknown.
    pub lag_records: Option<u64>,
    /// Partitions for which an operator must say where to go on.
    pub stopped_partitions: Vec<StoppedPartition>,
    /// A schema file that is broken or has vanished. The schemas loaded earlier stay in use.
    pub schema_fault: Option<Fault>,
}

/// A partition that waits for an operator.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StoppedPartition {
    /// Its topic.
    pub topic: String,
    /// Its number.
    pub partition: i32,
    /// Why, and how to reset it.
    pub fault: Fault,
}

/// What became of the records of one transaction, dead letters apart.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Tally {
    pub applied: u64,
    pub repeats: u64,
    pub filtered: u64,
    pub without_id: u64,
}

/// Keeps one inbox's status, metrics and log in step.
pub struct InboxObserver {
    name: String,
    metrics: InboxMetrics,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    status: InboxStatus,
    /// The state that it would have with no trouble.
    phase: State,
    stall: Option<Fault>,
    of_group: Option<Fault>,
    logged: RecentFaults,
}

impl InboxObserver {
    /// Starts every counter of the inbox at zero, so that its first increase shows in a rate.
    pub fn new(name: &str, metrics: &InboxMetrics) -> Self {
        for counter in [
            &metrics.applied,
            &metrics.repeats,
            &metrics.filtered,
            &metrics.without_id,
            &metrics.errors,
        ] {
            counter.with_label_values(&[name]);
        }
        for reason in Reason::OF_INBOXES {
            metrics.dead_lettered.with_label_values(&[name, reason.as_str()]);
        }
        let observer = Self { name: name.into(), metrics: metrics.clone(), seen: Mutex::default() };
        observer.change(|seen| seen.status.name = name.into());
        observer
    }

    /// The inbox's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn status(&self) -> InboxStatus {
        let mut status = self.seen().status.clone();
        status.fault = status.fault.or_else(|| status.schema_fault.clone());
        status
    }

    /// What is wrong with its schemas folder, or `None` once that is whole.
    pub fn schema_fault(&self, fault: Option<Fault>) {
        self.change(|seen| seen.status.schema_fault = fault);
    }

    /// It applies nothing, and that is no stall.
    pub fn idle(&self, state: State, fault: Option<Fault>) {
        self.change(|seen| {
            (seen.phase, seen.stall) = (state, fault);
            seen.status.stopped_partitions.clear();
        });
    }

    /// It has claimed its partitions, and reads all but these.
    pub fn claimed(&self, stopped: Vec<(Partition, Fault)>) {
        stopped.iter().for_each(|(_, fault)| self.failed(fault));
        let stopped = stopped.into_iter().map(|(Partition { topic, number }, fault)| {
            StoppedPartition { topic: topic.to_string(), partition: number, fault }
        });
        self.change(|seen| {
            (seen.phase, seen.status.stopped_partitions) = (State::Relaying, stopped.collect());
        });
    }

    /// What keeps every record from being applied, or `None` once they flow.
    pub fn stalled(&self, fault: Option<Fault>) {
        self.change(|seen| seen.stall = fault);
    }

    /// What its member of the group has found.
    pub fn in_group(&self, partitions: usize, lag: Option<u64>, fault: Option<Fault>) {
        fault.iter().for_each(|fault| self.failed(fault));
        self.change(|seen| {
            (seen.status.assigned_partitions, seen.status.lag_records) = (partitions, lag);
            seen.of_group = fault;
        });
    }

    /// Counts a failed attempt, and logs it unless it is a repeat.
    pub fn failed(&self, fault: &Fault) {
        self.metrics.errors.with_label_values(&[&self.name]).inc();
        match (self.seen().logged.is_new("", fault), fault.scope()) {
            (false, _) => {}
            (_, Scope::Credentials | Scope::Process) => {
                tracing::error!(inbox = self.name, "{fault}");
            }
            _ => tracing::warn!(inbox = self.name, "{fault}"),
        }
    }

    /// Counts the records of a transaction that has committed.
    pub fn committed(&self, tally: Tally, dead: &[(&Message, &Rejection)]) {
        let Tally { applied, repeats, filtered, without_id } = tally;
        self.metrics.applied.with_label_values(&[&self.name]).inc_by(applied);
        self.metrics.repeats.with_label_values(&[&self.name]).inc_by(repeats);
        self.metrics.filtered.with_label_values(&[&self.name]).inc_by(filtered);
        self.metrics.without_id.with_label_values(&[&self.name]).inc_by(without_id);
        for (Message { partition: Partition { topic, number }, offset, .. }, why) in dead {
            let (inbox, reason, detail) = (&*self.name, why.reason().as_str(), why.detail());
            self.metrics.dead_lettered.with_label_values(&[inbox, reason]).inc();
            let (topic, partition) = (&**topic, number);
            tracing::warn!(inbox, topic, partition, offset, reason, detail, "dead letter");
        }
        let status = &mut self.seen().status;
        status.applied += applied;
        status.repeats += repeats;
        status.filtered += filtered;
        status.without_id += without_id;
        status.dead_lettered += dead.len() as u64;
    }

    fn change(&self, change: impl FnOnce(&mut Seen)) {
        let (mut seen, metrics, name) = (self.seen(), &self.metrics, self.name.as_str());
        change(&mut seen);
        let (state, fault) = seen.verdict();
        let status = &mut seen.status;
        if status.state != state {
            tracing::info!(inbox = name, "{}", state.as_str());
        }
        let is_refused = fault.as_ref().is_some_and(|fault| fault.scope() == Scope::Credentials);
        (status.state, status.fault) = (state, fault);
        state.show(&metrics.state, name);
        metrics.sign_on_refused.with_label_values(&[name]).set(f64::from(is_refused));
        metrics
            .schema_fault
            .with_label_values(&[name])
            .set(f64::from(status.schema_fault.is_some()));
        metrics.partitions.with_label_values(&[name]).set(status.assigned_partitions as f64);
        set_if_known(&metrics.lag, name, status.lag_records.map(|lag| lag as f64));
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Seen {
    fn verdict(&self) -> (State, Option<Fault>) {
        if matches!(self.phase, State::Paused | State::Stopped) {
            return (self.phase, self.stall.clone());
        }
        let outage = self.of_group.as_ref().filter(|fault| fault.scope() != Scope::Topic);
        let stopped = self.status.stopped_partitions.first().map(|stopped| &stopped.fault);
        match (outage.or(self.stall.as_ref()), stopped.or(self.of_group.as_ref())) {
            (Some(stall), _) => (State::Stalled, Some(stall.clone())),
            (None, Some(hold)) => (State::Holding, Some(hold.clone())),
            (None, None) => (self.phase, None),
        }
    }
}

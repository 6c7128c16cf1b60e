use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::Serialize;

use super::{
    DeadLetterLog, FeedMetrics, RecentFaults, RoleObserver, Stage, State, TopicCounts, set_if_known,
};
use crate::{
    model::{Fault, JournalProgress, Record, Rejection, Scope, SnapshotProgress},
    ports::FeedProgress,
};

/// The state of one feed, as this process sees it.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct FeedStatus {
    /// The feed's name.
    pub name: String,
    /// Whether it reads IBM MQ, and not tables.
    pub reads_mq: bool,
    /// What it is doing. It is holding while a transaction that stays open keeps changes back.
    pub state: State,
    /// Why it is stalled or holding.
    pub fault: Option<Fault>,
    /// The replica that owns it, if that is known.
    pub owner: Option<String>,
    /// The settings in which this standby differs from the owner.
    pub differing_settings: Vec<String>,
    /// Records that this process has published, tombstones included.
    pub published: u64,
    /// Messages from MQ that this process has published to the dead-letter topic.
    pub dead_lettered: u64,
    /// Messages from MQ that this process has moved to the backout queue.
    pub backed_out: u64,
    /// The messages on its queue. Only the owner knows it.
    pub queue_depth: Option<u64>,
    /// How long the oldest change that is not yet read has waited, or `None` while that is unknown.
    pub lag_seconds: Option<f64>,
    /// The snapshot that is under way. Only the owner knows it.
    pub snapshot: Option<SnapshotProgress>,
    /// The state of its journals, if it follows any. Only the owner knows it.
    pub journal: Option<JournalProgress>,
}

/// What became of the messages of one unit of work.
#[derive(Default)]
pub(crate) struct QueueTally {
    /// Each with the words that name its message.
    pub dead_letters: Vec<(String, Rejection)>,
    pub backed_out: u64,
}

/// Keeps one feed's status, metrics and log in step.
pub struct FeedObserver {
    name: String,
    metrics: FeedMetrics,
    observed: Mutex<Observed>,
}

#[derive(Default)]
struct Observed {
    status: FeedStatus,
    logged: RecentFaults,
    dead_letters: DeadLetterLog,
    by_topic: TopicCounts,
}

impl FeedObserver {
    /// Starts every counter of the feed at zero, so that its first increase shows in a rate.
    pub fn new(name: &str, metrics: &FeedMetrics) -> Self {
        metrics.published.with_label_values(&[name]);
        for stage in Stage::NAMES {
            metrics.errors.with_label_values(&[name, stage]);
        }
        let observer =
            Self { name: name.into(), metrics: metrics.clone(), observed: Mutex::default() };
        observer.observed().status.name = name.into();
        observer.not_owner(State::Starting, None, None);
        observer
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn status(&self) -> FeedStatus {
        self.observed().status.clone()
    }

    pub(crate) fn acked<'r>(&self, records: impl Iterator<Item = &'r Record> + Clone) {
        self.observed().by_topic.add(&self.metrics.by_topic, &self.name, records.clone());
        let records = records.count() as u64;
        self.metrics.published.with_label_values(&[&self.name]).inc_by(records);
        self.observed().status.published += records;
    }

    /// Starts the counters that only a feed from MQ has.
    #[must_use]
    pub fn for_queue(self) -> Self {
        self.removed_from_queue(QueueTally::default());
        self.observed().status.reads_mq = true;
        self
    }

    pub(crate) fn removed_from_queue(&self, QueueTally { dead_letters, backed_out }: QueueTally) {
        let (feed, dead_lettered) = (self.name.as_str(), dead_letters.len() as u64);
        self.metrics
            .bad_messages
            .with_label_values(&[feed, "dead-letter-topic"])
            .inc_by(dead_lettered);
        self.metrics.bad_messages.with_label_values(&[feed, "backout-queue"]).inc_by(backed_out);
        for (message, why) in
            dead_letters.iter().filter(|(_, why)| self.observed().dead_letters.is_first("", why))
        {
            tracing::warn!(
                feed,
                reason = why.reason().as_str(),
                detail = why.detail(),
                "{message} is a dead letter"
            );
        }
        let status = &mut self.observed().status;
        status.dead_lettered += dead_lettered;
        status.backed_out += backed_out;
    }

    pub(crate) fn queue_depth(&self, depth: Option<u64>) {
        set_if_known(&self.metrics.queue_depth, &self.name, depth.map(|it| it as f64));
        self.observed().status.queue_depth = depth;
    }

    /// Shows an owner's state. A stalled feed reads nothing, so it does not know its lag.
    pub(crate) fn following(&self, stall: Option<Fault>, progress: &FeedProgress) {
        let state = match (&stall, &progress.hold) {
            (Some(_), _) => State::Stalled,
            (None, Some(_)) => State::Holding,
            (None, None) if progress.is_starting => State::Starting,
            (None, None) => State::Relaying,
        };
        let lag = progress.lag.filter(|_| stall.is_none());
        self.show(
            state,
            stall.or(progress.hold.clone()),
            &FeedProgress {
                lag,
                journal: progress.journal.clone().filter(|_| lag.is_some()),
                ..progress.clone()
            },
        );
    }

    fn show(&self, state: State, fault: Option<Fault>, progress: &FeedProgress) {
        self.observed().dead_letters.sum_up(("feed", &self.name), state == State::Stopped);
        let (status, metrics, name) =
            (&mut self.observed().status, &self.metrics, self.name.as_str());
        if status.state != state {
            let cause = fault.as_ref().map(Fault::cause);
            tracing::info!(feed = name, owner = status.owner, cause, "{}", state.as_str());
        }
        let snapshot = progress.snapshot.as_ref();
        match (&status.snapshot, snapshot) {
            (old, Some(new)) if old.as_ref().is_none_or(|old| old.table != new.table) => {
                tracing::info!(feed = name, table = new.table, "copying a table");
            }
            (Some(_), None) if state == State::Relaying => {
                tracing::info!(feed = name, "the snapshot is complete")
            }
            _ => {}
        }
        let is_refused = fault.as_ref().is_some_and(|fault| fault.scope() == Scope::Credentials);
        (status.state, status.fault, status.snapshot) = (state, fault, snapshot.cloned());
        status.lag_seconds = progress.lag.map(|lag| lag.as_secs_f64());
        state.show(&metrics.state, name);
        metrics.sign_on_refused.with_label_values(&[name]).set(f64::from(is_refused));
        set_if_known(&metrics.lag, name, status.lag_seconds);
        let rows_left = snapshot.map(|it| (it.estimated_rows - it.copied_rows) as f64);
        set_if_known(&metrics.snapshot_rows_left, name, rows_left);
        let seconds_left = snapshot.and_then(|it| it.seconds_left).map(|it| it as f64);
        set_if_known(&metrics.snapshot_seconds_left, name, seconds_left);
        metrics.show_journal(name, status.journal.as_ref(), progress.journal.as_ref());
        status.journal = progress.journal.clone();
    }

    fn observed(&self) -> MutexGuard<'_, Observed> {
        self.observed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl RoleObserver for FeedObserver {
    fn became_owner(&self, holder: &str) {
        self.metrics.owner.with_label_values(&[&self.name]).set(1.0);
        self.settings_differ(Vec::new());
        self.observed().status.owner = Some(holder.into());
    }

    fn not_owner(&self, state: State, owner: Option<String>, fault: Option<Fault>) {
        self.metrics.owner.with_label_values(&[&self.name]).set(0.0);
        self.observed().status.owner = owner;
        self.queue_depth(None);
        self.show(state, fault, &FeedProgress::default());
    }

    fn settings_differ(&self, names: Vec<String>) {
        let status = &mut self.observed().status;
        if !names.is_empty() && names != status.differing_settings {
            let settings = names.join(", ");
            tracing::warn!(feed = self.name, settings, "settings differ from the owner's");
        }
        status.differing_settings = names;
    }

    fn failed(&self, stage: Stage, fault: &Fault) {
        let (feed, stage) = (self.name.as_str(), stage.as_str());
        self.metrics.errors.with_label_values(&[feed, stage]).inc();
        match (self.observed().logged.is_new(stage, fault), fault.scope()) {
            (false, _) => {}
            (_, Scope::Credentials | Scope::Process | Scope::Row) => {
                tracing::error!(feed, stage, "{fault}")
            }
            _ => tracing::warn!(feed, stage, "{fault}"),
        }
    }

    fn fault(&self) -> Option<Fault> {
        self.observed().status.fault.clone()
    }

    fn stored_status(&self) -> serde_json::Value {
        serde_json::json!(self.status())
    }
}

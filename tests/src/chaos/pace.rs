//! Keeps writers and faults in step, so that the faults are spread over all the events.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::Settings;

/// A guess, which needn't be good: the writers' rate follows what is left to do.
const SECONDS_PER_FAULT: f64 = 2.5;
/// Even once all events are written, the remaining faults need traffic to hit.
const FEWEST_EVENTS_PER_SECOND: f64 = 200.0;
/// How many faults may run ahead of their share of the events.
const LEAD: usize = 5;

pub(super) struct Pace {
    events: usize,
    faults: usize,
    faults_begun: AtomicUsize,
    is_healed: AtomicBool,
    is_aborted: AtomicBool,
}

pub(super) struct AbortOnDrop<'a>(&'a Pace);

impl Pace {
    pub fn new(settings: &Settings) -> Self {
        let (faults_begun, is_healed, is_aborted) = Default::default();
        Self {
            events: settings.events,
            faults: settings.faults,
            faults_begun,
            is_healed,
            is_aborted,
        }
    }

    /// The time that one event may take in a lane that has committed so many, or `None` at the end.
    pub fn time_per_event(&self, committed: usize) -> Option<Duration> {
        let events_left = self.events.saturating_sub(committed);
        if self.is_aborted() {
            return None;
        }
        if self.is_healed() {
            return (events_left > 0).then_some(Duration::ZERO);
        }
        let faults_left = self.faults + 1 - self.faults_begun.load(Relaxed);
        let rate = events_left as f64 / (faults_left as f64 * SECONDS_PER_FAULT);
        Some(Duration::from_secs_f64(1.0 / rate.max(FEWEST_EVENTS_PER_SECOND)))
    }

    /// How many events each lane must have committed before the next fault.
    pub fn events_due(&self) -> usize {
        self.events * self.faults_begun.load(Relaxed).saturating_sub(LEAD) / self.faults
    }

    pub fn begin_fault(&self) {
        self.faults_begun.fetch_add(1, Relaxed);
    }

    pub fn end_faults(&self) {
        self.is_healed.store(true, Relaxed);
    }

    pub fn is_healed(&self) -> bool {
        self.is_healed.load(Relaxed)
    }

    pub fn is_aborted(&self) -> bool {
        self.is_aborted.load(Relaxed)
    }

    /// A scope waits for its threads even when it panics, so they must be told to end.
    pub fn abort_on_drop(&self) -> AbortOnDrop<'_> {
        AbortOnDrop(self)
    }
}

impl Drop for AbortOnDrop<'_> {
    fn drop(&mut self) {
        self.0.is_aborted.store(true, Relaxed);
    }
}

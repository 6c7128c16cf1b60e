//! When to sweep, and what a finished sweep tells.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    Action, Engine, ReadResult,
    sweep::{Surroundings, Sweep},
};
use crate::{Fault, Scan, backoff::Backoff};

/// The pause after a sweep that found rows. It doubles with each sweep that finds none.
const BUSY_POLL: Duration = Duration::from_millis(2);
const LONGEST_REST: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct Reader {
    scan: Scan,
    sweep: Option<Sweep>,
    sweeps_begun: u64,
    poll: Duration,
    pub next_sweep_at: Instant,
    pub busy: bool,
    /// After a database fault the positions in flight may belong to another copy of the table,
    /// where leaving them out would let their successors pass.
    pub distrust_positions: bool,
    pub found_nothing: bool,
    pub waiting: Option<(u64, Fault)>,
    pub backoff: Option<Backoff>,
}

impl Reader {
    pub fn new(scan: Scan, now: Instant) -> Self {
        Self {
            scan,
            sweep: None,
            sweeps_begun: 0,
            poll: BUSY_POLL,
            next_sweep_at: now,
            busy: false,
            distrust_positions: false,
            found_nothing: false,
            waiting: None,
            backoff: None,
        }
    }

    /// The answer to a read that is under way will be ignored.
    pub fn abandon_sweep(&mut self) {
        self.sweep = None;
    }
}

impl Engine {
    pub(super) fn next_read(&mut self, now: Instant) -> Option<Action> {
        if self.reader.busy || !self.window.wants_rows(&self.settings) {
            return None;
        }
        if self.reader.sweep.is_none() {
            self.reader.sweep = self.begin_sweep(now);
        }
        let action = self.reader.sweep.as_ref()?.next_action(&self.settings, &self.holds);
        self.reader.busy = true;
        Some(action)
    }

    fn begin_sweep(&mut self, now: Instant) -> Option<Sweep> {
        if now < self.reader.next_sweep_at {
            return None;
        }
        if self.reader.distrust_positions && !self.window.in_flight().is_empty() {
            return None;
        }
        self.reader.distrust_positions = false;
        self.holds.begin_next_probe(now);
        let all_are_held = self.router.named_topics().all(|topic| self.holds.is_held(topic));
        // Only a sweep ends a probe, be it the dead-letter topic's.
        if all_are_held && self.holds.probed().is_none() {
            self.holds.others_had_a_sweep();
            self.reader.next_sweep_at = now + self.settings.idle_poll;
            return None;
        }
        self.reader.sweeps_begun += 1;
        Some(Sweep::begin(&mut self.window, &self.settings, self.reader.sweeps_begun, now))
    }

    pub(super) fn found(&mut self, result: Result<ReadResult, Fault>, now: Instant) {
        self.reader.busy = false;
        let finding = match result {
            Ok(finding) => finding,
            Err(fault) => return self.read_failed(fault, now),
        };
        let Some(mut sweep) = self.reader.sweep.take() else { return };
        let admitted_before = sweep.admitted;
        let around = &mut Surroundings {
            router: &self.router,
            holds: &mut self.holds,
            window: &mut self.window,
        };
        match finding {
            ReadResult::Top(top) => sweep.found_top(top),
            ReadResult::Page(page) => sweep.found_page(page, self.reader.scan, around),
            ReadResult::List(rows) => {
                sweep.found_list(&rows, rows.len() >= self.settings.batch_rows, around);
            }
        }
        if sweep.admitted > admitted_before {
            self.reader.backoff = None;
            self.reader.found_nothing = false;
            if self.reader.scan == Scan::Snapshot {
                sweep.rewind_if_free(&self.window);
            }
        }
        if sweep.is_complete() {
            self.complete(sweep, now);
        } else if sweep.should_start_over(now) {
            self.holds.others_had_a_sweep();
            if !self.has_probe_record() {
                self.holds.postpone_probe(now);
            }
            self.reader.waiting = sweep.waiting;
        } else {
            self.reader.sweep = Some(sweep);
        }
    }

    fn read_failed(&mut self, fault: Fault, now: Instant) {
        let reader = &mut self.reader;
        reader.abandon_sweep();
        reader.distrust_positions = true;
        reader.found_nothing = false;
        reader.next_sweep_at = Backoff::note(&mut reader.backoff, fault, now).retry_at;
    }

    fn complete(&mut self, sweep: Sweep, now: Instant) {
        let reader = &mut self.reader;
        reader.backoff = None;
        reader.found_nothing = sweep.found_nothing(&self.holds);
        if sweep.admitted > 0 {
            reader.poll = BUSY_POLL;
            reader.next_sweep_at = now + BUSY_POLL;
        } else {
            // Rereading many held rows must not take more than half of the database's time.
            let rest = (now - sweep.started_at).min(LONGEST_REST);
            reader.poll = (reader.poll * 2).min(self.settings.idle_poll);
            reader.next_sweep_at = now + reader.poll.max(rest);
        }
        reader.waiting = sweep.waiting;
        if reader.found_nothing && !self.window.is_sending() {
            self.sender.backoff = None;
            self.refusal_backoff = None;
            self.window.forget_refusals();
        }
        self.holds.others_had_a_sweep();
        if !self.has_probe_record() {
            self.holds.release_topic();
        }
    }
}

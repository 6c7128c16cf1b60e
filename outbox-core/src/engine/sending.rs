//! What to send next, and who is to blame when a send fails.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use super::{Action, Engine, Phase, Settings};
use crate::{Fault, Outcome, Record, Rejection, Scope, Shipment, backoff::Backoff};

/// How long healthy topics wait for the probe of a failing one.
const TRIAL_PATIENCE: Duration = Duration::from_secs(2);
/// With no ack for this long there is no healthy topic to protect, and the broker may just be slow.
const RECENT_ACK: Duration = Duration::from_secs(60);
const SHORTEST_GAP_BETWEEN_TRIALS: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(super) struct Sender {
    /// Shrinks after a refusal, until the refused record goes alone, and grows back with each ack.
    max_rows: usize,
    last_ack_at: Option<Instant>,
    began_at: Option<Instant>,
    is_probe: bool,
    pub backoff: Option<Backoff>,
}

impl Sender {
    pub fn new(settings: &Settings) -> Self {
        Self {
            max_rows: settings.batch_rows,
            last_ack_at: None,
            began_at: None,
            is_probe: false,
            backoff: None,
        }
    }
}

impl Engine {
    pub(super) fn next_send(&mut self, now: Instant) -> Option<Action> {
        let records = self.window.begin_send(self.sender.max_rows, &self.settings, &self.holds)?;
        let is_probe = records.iter().take(1).any(|record| self.holds.is_probed(record.topic()));
        (self.sender.began_at, self.sender.is_probe) = (Some(now), is_probe);
        let others_flow = self.sender.last_ack_at.is_some_and(|at| now - at < RECENT_ACK);
        let limit = if is_probe && others_flow { TRIAL_PATIENCE } else { Duration::MAX };
        Some(Action::Send(Shipment {
            records,
            checkpoint: self.settings.exactly_once.then(|| self.window.checkpoint()),
            patience: self.settings.send_timeout.min(limit),
        }))
    }

    pub(super) fn has_probe_record(&self) -> bool {
        let is_queued = |topic| self.window.has_queued_for(topic);
        self.sender.is_probe || self.holds.probed().is_some_and(is_queued)
    }

    pub(super) fn sent(&mut self, shipment: &Shipment, outcomes: &[Outcome], now: Instant) {
        let was_probe = std::mem::take(&mut self.sender.is_probe);
        let is_acked = |outcome: &Outcome| *outcome == Outcome::Acked;
        self.window.end_send(outcomes.iter().map(is_acked), !self.settings.exactly_once);
        if self.chain_broken {
            self.window.drop_unmarked();
        }
        if outcomes.iter().any(is_acked) {
            self.sender.last_ack_at = Some(now);
        }
        if outcomes.iter().all(is_acked) {
            self.sender.backoff = None;
            self.sender.max_rows = (self.sender.max_rows * 2).min(self.settings.batch_rows);
            if was_probe {
                // What the broker refused before a wait for the dead-letter topic may pass by now.
                if self.holds.is_probed(self.router.dead_letter_topic()) {
                    self.window.forget_refusals();
                }
                self.holds.release_topic();
            }
            return;
        }
        self.abandon_unsent();
        self.reader.next_sweep_at = now;
        if self.settings.exactly_once {
            self.phase = Phase::MustRecover;
        }
        if let Some(fault) = self.handle_failures(&shipment.records, outcomes, now) {
            Backoff::note(&mut self.sender.backoff, fault, now);
        }
    }

    /// Holds failing topics and closes in on refused records. Gives a fault that concerns all rows.
    fn handle_failures(
        &mut self,
        records: &[Record],
        outcomes: &[Outcome],
        now: Instant,
    ) -> Option<Fault> {
        let mut failing_topics = BTreeMap::new();
        let mut outage = None;
        for (record, outcome) in records.iter().zip(outcomes) {
            match outcome {
                Outcome::Acked | Outcome::Unsent => {}
                Outcome::Failed(fault) if fault.scope() == Scope::Topic => {
                    self.window.forget_refusal(record);
                    failing_topics.entry(record.topic()).or_insert_with(|| fault.clone());
                }
                Outcome::Failed(fault) => outage = Some(fault),
                Outcome::Refused(_) if records.len() > 1 => {
                    self.sender.max_rows = (records.len() / 4).max(1);
                }
                Outcome::Refused(rejection) if record.is_pointer() => {
                    self.window.forget_refusal(record);
                    failing_topics.insert(record.topic(), pointer_refused(record, rejection));
                }
                Outcome::Refused(rejection) => self.window.note_refusal(record, rejection.clone()),
            }
        }
        let mut outage = outage.cloned();
        if !failing_topics.is_empty() {
            // Healthy topics keep three quarters of the time.
            let took = self.sender.began_at.map_or(Duration::ZERO, |at| now - at);
            let gap = (took.min(TRIAL_PATIENCE) * 3).max(SHORTEST_GAP_BETWEEN_TRIALS);
            self.holds.suspend_probes(now + gap);
        }
        for (topic, fault) in failing_topics {
            if !self.holds.hold(topic, fault.clone(), now) {
                outage = Some(fault);
            }
        }
        if outage.is_none() {
            self.sender.backoff = None;
        }
        outage
    }
}

fn pointer_refused(record: &Record, rejection: &Rejection) -> Fault {
    Fault::new(
        Scope::Topic,
        format!(
            "{} refuses even a dead letter without its value: {}",
            record.topic(),
            rejection.detail()
        ),
        "raise that topic's max.message.bytes, and give it cleanup.policy=delete",
    )
}

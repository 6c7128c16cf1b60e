//! A standby: it watches the lease, proves that it could do the job, and says so to the others.

use std::{convert::Infallible, future::pending, time::Duration};

use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    OutboxTask, Until,
    candidacy::{Candidacy, Step},
    ownership::{LeaseState, RELEASE_TIMEOUT, RENEWAL_INTERVAL, TRUSTED_FOR},
    replica::Replica,
};
use crate::{
    Fault, Lease, Scope, Standing, State, backoff::Backoff, observe::Stage, ports::Presence,
};

const STANDBY_POLL: Duration = Duration::from_millis(750);
const PRESENCE_INTERVAL: Duration = Duration::from_secs(10);
const CHECK_INTERVAL: Duration = Duration::from_secs(30);
/// The first pause after a check that failed. It doubles, up to the usual interval.
const RECHECK: Duration = Duration::from_secs(1);

/// The outcome of the last check, once there is one.
type Fitness = Option<Result<(), Fault>>;

impl OutboxTask {
    /// Gives the time until which the lease that it has won can be trusted.
    pub(super) async fn await_lease(
        &self,
        replica: &Replica,
        candidacy: &mut Candidacy,
    ) -> Option<Instant> {
        let lease = self.lease.as_deref()?;
        let (fitness, stands_by) = (watch::Sender::new(None), watch::Sender::new(false));
        tokio::select! {
            biased;
            until = self.bid(lease, replica, candidacy, &fitness, &stands_by) => Some(until),
            never = self.keep_checking(&fitness, &stands_by) => match never {},
        }
    }

    async fn bid(
        &self,
        lease: &dyn Lease,
        replica: &Replica,
        candidacy: &mut Candidacy,
        fitness: &watch::Sender<Fitness>,
        stands_by: &watch::Sender<bool>,
    ) -> Instant {
        let (mut backoff, mut told, mut checked) = (None, None, fitness.subscribe());
        loop {
            let asked_at = Instant::now();
            let verdict = checked.borrow_and_update().clone();
            match self.poll(lease, replica, candidacy, verdict == Some(Ok(()))).await {
                Ok(None) => return asked_at + TRUSTED_FOR,
                Ok(Some((owner, objection))) => {
                    if !stands_by.send_replace(true) && replica.until == Until::Empty {
                        let outbox = self.observer.name();
                        tracing::warn!(outbox, owner, "waiting for the owner to give up its lease");
                    }
                    backoff = None;
                    objection.iter().for_each(|it| self.observer.failed(Stage::Standby, it));
                    let fault = verdict.clone().and_then(Result::err).or(objection);
                    let state = match (&fault, &verdict) {
                        (Some(_), _) => State::Stalled,
                        (None, Some(_)) => State::Standby,
                        (None, None) => State::Starting,
                    };
                    if state != State::Starting {
                        self.tell_others(replica, fault.as_ref(), &mut told).await;
                    }
                    self.observer.settings_differ(candidacy.differences(&self.profile));
                    self.observer.not_owner(state, owner, fault);
                    let _ = timeout(STANDBY_POLL, checked.changed()).await;
                }
                Err(fault) => {
                    let backoff = Backoff::note(&mut backoff, fault, Instant::now());
                    if backoff.repeated {
                        self.observer.not_owner(State::Stalled, None, Some(backoff.fault.clone()));
                    }
                    sleep_until(backoff.retry_at.min(Instant::now() + RENEWAL_INTERVAL)).await;
                }
            }
        }
    }

    /// Gives nothing if it has won the lease, and otherwise the owner or why it leaves it free.
    async fn poll(
        &self,
        lease: &dyn Lease,
        replica: &Replica,
        candidacy: &mut Candidacy,
        is_fit: bool,
    ) -> Result<Option<(Option<String>, Option<Fault>)>, Fault> {
        let look = async |candidacy: &mut Candidacy| {
            let Some(roster) = &self.roster else { return Ok(()) };
            let seen = roster.look().await.inspect_err(|it| self.observer.failed(Stage::Lease, it));
            seen.map(|seen| candidacy.see(seen, Instant::now()))
        };
        let mut step = candidacy.next_step(&self.profile, is_fit, Instant::now());
        if step != Step::Claim {
            look(candidacy).await?;
            step = candidacy.next_step(&self.profile, is_fit, Instant::now());
        }
        match step {
            Step::Watch => Ok(Some((candidacy.owner().map(Into::into), None))),
            Step::Refrain(objection) => Ok(Some((None, Some(objection)))),
            Step::Claim => match self.claim(lease, replica).await? {
                Standing::Owner | Standing::Overloaded => Ok(None),
                Standing::Standby(owner) => {
                    if candidacy.owner() != Some(&owner) {
                        look(candidacy).await?;
                    }
                    Ok(Some((Some(owner), None)))
                }
            },
        }
    }

    async fn tell_others(
        &self,
        replica: &Replica,
        fault: Option<&Fault>,
        told: &mut Option<(Presence, Instant)>,
    ) {
        let Some(roster) = &self.roster else { return };
        let not_ready = fault.map(Fault::to_string);
        let presence = Presence { profile: self.profile.clone(), not_ready };
        if told.as_ref().is_some_and(|(it, at)| *it == presence && at.elapsed() < PRESENCE_INTERVAL)
        {
            return;
        }
        if let Err(fault) = roster.attend(&replica.name, Some(&presence)).await {
            self.observer.failed(Stage::Lease, &fault);
        }
        *told = Some((presence, Instant::now()));
    }

    /// Takes this replica off the list of standbys. If that fails, its entry runs out.
    pub(super) async fn withdraw(&self, replica: &Replica) {
        if let Some(roster) = &self.roster {
            let _ = timeout(RELEASE_TIMEOUT, roster.attend(&replica.name, None)).await;
        }
    }

    /// It starts only once there is another owner, so a lone relay pays nothing for it.
    async fn keep_checking(
        &self,
        fitness: &watch::Sender<Fitness>,
        stands_by: &watch::Sender<bool>,
    ) -> Infallible {
        let _ = stands_by.subscribe().wait_for(|stands_by| *stands_by).await;
        let (mut recheck, mut statements_checked_at) = (RECHECK, Some(Instant::now()));
        loop {
            let mut verdict = self.check_brokers().await;
            // Opening the store has just made this check.
            let is_due = statements_checked_at.is_none_or(|at| at.elapsed() >= CHECK_INTERVAL);
            if let Some(roster) = self.roster.as_ref().filter(|_| is_due && verdict.is_ok()) {
                verdict = roster.check_statements().await;
                statements_checked_at = verdict.is_ok().then(Instant::now);
            }
            let verdict = verdict.map_err(|fault| fault.context("this standby can't take over"));
            let pause = match &verdict {
                Ok(()) => CHECK_INTERVAL,
                Err(fault) => {
                    self.observer.failed(Stage::Standby, fault);
                    recheck
                }
            };
            recheck = if verdict.is_ok() { RECHECK } else { CHECK_INTERVAL.min(recheck * 2) };
            fitness.send_replace(Some(verdict));
            sleep(pause).await;
        }
    }

    /// A template's topics are left out, since each is needed only once its event type occurs.
    pub(super) fn event_topics(&self) -> Vec<String> {
        let named = self.pipeline.router.named_topics();
        named.filter(|topic| !topic.contains('{')).map(String::from).collect()
    }

    /// Whether the broker and the registry would take this replica's records.
    async fn check_brokers(&self) -> Result<(), Fault> {
        let router = &self.pipeline.router;
        let known = self.pipeline.schemas.iter().flat_map(|schemas| schemas.texts());
        let event_type = known.map(|(event_type, ..)| event_type).next();
        let event_type = event_type.as_deref().unwrap_or(self.observer.name());
        let mut topics = self.event_topics();
        topics.push(router.dead_letter_topic().to_string());
        self.publisher.check_access(&topics).await?;
        let Some((registry, topic)) =
            self.pipeline.registry.as_ref().zip(router.topic_for(event_type))
        else {
            return Ok(());
        };
        let answer = registry.client.versions(&registry.subject(&topic, event_type)).await;
        // What a subject holds is the same for every replica.
        answer.err().filter(|fault| fault.scope() != Scope::Row).map_or(Ok(()), Err)
    }

    /// An owner that fails a standby's check hands over to a standby that passes it.
    pub(super) async fn yield_when_unfit(
        &self,
        lease_state: &watch::Sender<LeaseState>,
    ) -> Infallible {
        let Some(roster) = &self.roster else { return pending().await };
        let could_relieve = |(_, other): &(String, Presence)| {
            other.not_ready.is_none() && self.profile.routing_differences(&other.profile).is_empty()
        };
        let mut was_due = false;
        loop {
            sleep(CHECK_INTERVAL / 2).await;
            let is_due = self.observer.status().fault.is_some_and(|it| it.scope() != Scope::Row)
                && roster.standbys().await.is_ok_and(|all| all.iter().any(could_relieve))
                && self.check_brokers().await.is_err();
            // A standby can take one interval to notice an outage that is everyone's.
            if is_due && was_due {
                lease_state.send_modify(|lease_state| lease_state.handing_over = true);
            }
            was_due = is_due;
            if is_due {
                sleep(CHECK_INTERVAL).await;
            }
        }
    }
}

//! Takes, renews and gives up a lease.

use std::{
    future::pending,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use serde::Serialize;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};

use super::{Candidate, LeaseState, OwnerExit, Term, takeover::Takeover};
use crate::{
    Claim, Fault, Lease, Scope, Standing, State,
    observe::Stage,
    ports::Profile,
    runtime::{Replica, supervisor::pause_for_quiet_hours},
};

const LEASE_DURATION: Duration = Duration::from_secs(6);
/// An owner stops sending this long after it asked for the lease, a little before the lease
/// expires.
pub(super) const TRUSTED_FOR: Duration = Duration::from_millis(5_500);
pub(super) const RENEWAL_INTERVAL: Duration = Duration::from_millis(1_500);
const RENEWAL_RETRY: Duration = Duration::from_millis(250);
pub(super) const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);
/// After a handover the former owner stays out, so that the standby gets there first.
const HANDOVER_DELAY: Duration = Duration::from_secs(2);

/// What an owner stores with its lease, for operators and standbys.
#[derive(Serialize)]
struct OwnerStatus<'a> {
    #[serde(flatten)]
    status: serde_json::Value,
    #[serde(flatten)]
    profile: &'a Profile,
}

impl Candidate<'_> {
    /// Alternates between standing by and owning the lease, until the replica stops.
    pub async fn stand_by_and_own(&self, replica: &Replica) -> Result<(), Fault> {
        let (mut pause, mut takeover) = (Duration::ZERO, Takeover::default());
        loop {
            if replica.is_quiet() {
                self.unregister_standby(replica).await;
                pause_for_quiet_hours(self.task, replica).await;
                pause = Duration::ZERO;
                takeover.restart_wait();
            }
            let stand_by = async {
                sleep(pause).await;
                self.await_lease(replica, &mut takeover).await
            };
            let trusted_until = tokio::select! {
                biased;
                () = replica.stopping() => {
                    self.unregister_standby(replica).await;
                    return Ok(());
                }
                () = replica.until_quiet(true) => continue,
                trusted_until = stand_by => trusted_until,
            };
            takeover = Takeover::default();
            replica.gained_outbox();
            let end = self.own(replica, trusted_until).await;
            replica.lost_outbox();
            pause = match end {
                OwnerExit::LeaseLost => Duration::ZERO,
                OwnerExit::Settled | OwnerExit::Unsettled if !replica.is_stopping() => {
                    self.observer.not_owner(State::Standby, None, None);
                    HANDOVER_DELAY
                }
                OwnerExit::Settled | OwnerExit::Empty => return Ok(()),
                OwnerExit::Stuck(fault) => return Err(fault.context(self.task.label())),
                OwnerExit::Unsettled => return Err(self.unsettled()),
            };
        }
    }

    async fn own(&self, replica: &Replica, trusted_until: Option<Instant>) -> OwnerExit {
        self.observer.became_owner(&replica.name);
        let lease_state = watch::Sender::new(LeaseState { trusted_until, handing_over: false });
        let is_draining = AtomicBool::new(false);
        let term = Term {
            lease_state: lease_state.subscribe(),
            is_draining: &is_draining,
            drain_by: None,
        };
        let end = tokio::select! {
            biased;
            () = self.keep_lease(replica, &lease_state) => {
                let is_cut_short = is_draining.load(Ordering::Relaxed) && replica.is_stopping();
                return if is_cut_short { OwnerExit::Unsettled } else { OwnerExit::LeaseLost };
            }
            never = async {
                self.unregister_standby(replica).await;
                self.hand_over_when_not_ready(&lease_state).await
            } => match never {},
            never = self.hand_over_when_paused(replica, &lease_state) => match never {},
            end = self.work.run_as_owner(replica, term) => end,
        };
        if let Some(lease) = self.lease {
            release(lease, replica).await;
        }
        end
    }

    /// Renews the lease, and returns once it is lost.
    async fn keep_lease(&self, replica: &Replica, lease_state: &watch::Sender<LeaseState>) {
        let held = self.lease.zip(lease_state.borrow().trusted_until);
        let Some((lease, mut trusted_until)) = held else { return pending().await };
        let mut fault = lease_ran_out();
        let mut renew_at = replica.ticks.next(RENEWAL_INTERVAL);
        loop {
            sleep_until(trusted_until.min(renew_at)).await;
            let asked_at = Instant::now();
            if asked_at >= trusted_until {
                break;
            }
            match timeout_at(trusted_until, self.claim(lease, replica)).await {
                Err(_elapsed) => break,
                Ok(Err(cause)) => (fault, renew_at) = (cause, replica.ticks.next(RENEWAL_RETRY)),
                Ok(Ok(Standing::Standby(owner))) => {
                    return self.observer.not_owner(State::Standby, Some(owner), None);
                }
                Ok(Ok(standing)) => {
                    trusted_until = asked_at + TRUSTED_FOR;
                    (fault, renew_at) = (lease_ran_out(), replica.ticks.next(RENEWAL_INTERVAL));
                    lease_state.send_modify(|lease_state| {
                        lease_state.trusted_until = Some(trusted_until);
                        lease_state.handing_over = lease_state.handing_over
                            || (standing == Standing::Overloaded && replica.begin_handover());
                    });
                }
            }
        }
        self.observer.failed(Stage::Lease, &fault);
        self.observer.not_owner(State::Stalled, None, Some(fault));
    }

    pub(super) async fn claim(
        &self,
        lease: &dyn Lease,
        replica: &Replica,
    ) -> Result<Standing, Fault> {
        let status = self.observer.stored_status();
        let claim = Claim {
            holder: replica.name.clone(),
            duration: LEASE_DURATION,
            load: replica.load(),
            status: serde_json::to_string(&OwnerStatus { status, profile: self.profile })
                .unwrap_or_default(),
        };
        lease.claim(&claim).await.inspect_err(|fault| self.observer.failed(Stage::Lease, fault))
    }

    fn unsettled(&self) -> Fault {
        Fault::new(
            Scope::Connection,
            format!("{} stopped before its last batch was marked", self.task.label()),
            "nothing is lost: the next owner marks that batch or sends it again",
        )
    }
}

/// A connection that broke while it was idle fails its next statement, so a failure is worth a second
/// try. If that fails too, the lease runs out a few seconds later.
async fn release(lease: &dyn Lease, replica: &Replica) {
    let tries = async {
        if lease.release(&replica.name).await.is_err() {
            let _ = lease.release(&replica.name).await;
        }
    };
    let _ = timeout(RELEASE_TIMEOUT, tries).await;
}

fn lease_ran_out() -> Fault {
    let cause = "the lease ran out before the database confirmed its renewal";
    let remedy = "check that the database answers, and that this process is not starved of CPU";
    Fault::new(Scope::Connection, cause, remedy)
}

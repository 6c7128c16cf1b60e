//! An outbox's life in one replica: open, stand by, own, give up.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use serde::Serialize;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};

use super::{OutboxTask, Task, candidacy::Candidacy, replica::Replica, term::TermEnd};
use crate::{
    Claim, Fault, Lease, OutboxStatus, Scope, Standing, State, observe::Stage, ports::Profile,
};

const LEASE_DURATION: Duration = Duration::from_secs(6);
/// An owner stops this long after it asked, a little before the database would let another in.
pub(super) const TRUSTED_FOR: Duration = Duration::from_millis(5_500);
pub(super) const RENEWAL_INTERVAL: Duration = Duration::from_millis(1_500);
const RENEWAL_RETRY: Duration = Duration::from_millis(250);
pub(super) const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);
/// After a handover the former owner stays out, so that the standby gets there first.
const HANDOVER_DELAY: Duration = Duration::from_secs(2);
/// The status that is kept with the lease has to fit a column.
const MAX_HELD_TOPICS_STORED: usize = 3;

/// What an owner's loop needs to know of its lease.
#[derive(Debug, Clone, Copy)]
pub(super) struct LeaseState {
    pub trusted_until: Option<Instant>,
    pub handing_over: bool,
}

/// What an owner leaves in its lease.
#[derive(Serialize)]
struct Account<'a> {
    #[serde(flatten)]
    status: OutboxStatus,
    #[serde(flatten)]
    profile: &'a Profile,
}

#[async_trait]
impl Task for OutboxTask {
    async fn try_open(&self) -> Result<bool, Fault> {
        match self.store.open().await {
            Ok(()) => {
                self.pipeline.warn_of_unchecked_paths().await;
                Ok(true)
            }
            Err(fault) if matches!(fault.scope(), Scope::Setup | Scope::Configuration) => {
                Err(fault.context(format_args!("outbox {}", self.observer.name())))
            }
            Err(fault) => {
                self.observer.failed(Stage::Open, &fault);
                self.observer.not_owner(State::Stalled, None, Some(fault));
                Ok(false)
            }
        }
    }

    async fn check_topics(self: Arc<Self>) -> Result<(), Fault> {
        let checked =
            self.publisher.check_settings(&self.event_topics(), self.pipeline.form()).await;
        checked.map_err(|fault| fault.context(format_args!("outbox {}", self.observer.name())))
    }

    async fn serve(self: Arc<Self>, replica: Arc<Replica>, mut is_open: bool) -> Result<(), Fault> {
        let (mut pause, mut candidacy) = (Duration::ZERO, Candidacy::default());
        loop {
            if replica.is_quiet() {
                self.withdraw(&replica).await;
                self.keep_quiet(&replica).await;
                pause = Duration::ZERO;
                candidacy.restart_wait();
            }
            let stand_by = async {
                sleep(pause).await;
                while !is_open {
                    sleep(Duration::from_secs(1)).await;
                    is_open = self.try_open().await?;
                }
                if let Some(maintenance) = &self.maintenance {
                    replica.serve_table(maintenance.true_name(), self.observer.name())?;
                }
                Ok::<_, Fault>(self.await_lease(&replica, &mut candidacy).await)
            };
            let trusted_until = tokio::select! {
                biased;
                () = replica.stopping() => {
                    self.withdraw(&replica).await;
                    return Ok(());
                }
                () = replica.until_quiet(true) => continue,
                trusted_until = stand_by => trusted_until?,
            };
            candidacy = Candidacy::default();
            replica.gained_outbox();
            let end = self.own(&replica, trusted_until).await;
            replica.lost_outbox();
            pause = match end {
                TermEnd::LeaseLost => Duration::ZERO,
                TermEnd::Settled | TermEnd::Unsettled if !replica.is_stopping() => {
                    self.observer.not_owner(State::Standby, None, None);
                    HANDOVER_DELAY
                }
                TermEnd::Settled | TermEnd::Empty => return Ok(()),
                TermEnd::Stuck(fault) => {
                    return Err(fault.context(format_args!("outbox {}", self.observer.name())));
                }
                TermEnd::Unsettled => return Err(self.unsettled()),
            };
        }
    }

    async fn watch_schemas(self: Arc<Self>) {
        if let Some(schemas) = &self.pipeline.schemas {
            schemas.watch(|fault| self.observer.schema_fault(fault)).await;
        }
    }

    fn stopped(&self, fault: Option<Fault>) {
        self.observer.not_owner(State::Stopped, None, fault);
    }
}

impl OutboxTask {
    async fn keep_quiet(&self, replica: &Replica) {
        self.store.disconnect().await;
        if let Some(lease) = &self.lease {
            lease.disconnect_lease().await;
        }
        self.observer.not_owner(State::Paused, None, None);
        tokio::select! {
            biased;
            () = replica.stopping() => {}
            () = replica.until_quiet(false) => self.observer.not_owner(State::Starting, None, None),
        }
    }

    async fn own(self: &Arc<Self>, replica: &Replica, trusted_until: Option<Instant>) -> TermEnd {
        self.observer.became_owner(&replica.name);
        let lease_state = watch::Sender::new(LeaseState { trusted_until, handing_over: false });
        let is_draining = AtomicBool::new(false);
        let end = tokio::select! {
            biased;
            () = self.keep_lease(replica, &lease_state) => {
                let is_cut_short = is_draining.load(Ordering::Relaxed) && replica.is_stopping();
                return if is_cut_short { TermEnd::Unsettled } else { TermEnd::LeaseLost };
            }
            never = async {
                self.withdraw(replica).await;
                self.yield_when_unfit(&lease_state).await
            } => match never {},
            end = self.relay(replica, lease_state.subscribe(), &is_draining) => end,
        };
        if let Some(lease) = &self.lease {
            // If this fails, the lease runs out a few seconds later.
            let _ = timeout(RELEASE_TIMEOUT, lease.release(&replica.name)).await;
        }
        end
    }

    /// Renews the lease, and returns once it is lost.
    async fn keep_lease(&self, replica: &Replica, lease_state: &watch::Sender<LeaseState>) {
        let held = self.lease.as_deref().zip(lease_state.borrow().trusted_until);
        let Some((lease, mut trusted_until)) = held else { return pending().await };
        let mut fault = lease_ran_out();
        let mut pause = RENEWAL_INTERVAL;
        loop {
            sleep_until(trusted_until.min(Instant::now() + pause)).await;
            let asked_at = Instant::now();
            if asked_at >= trusted_until {
                break;
            }
            match timeout_at(trusted_until, self.claim(lease, replica)).await {
                Err(_elapsed) => break,
                Ok(Err(cause)) => (fault, pause) = (cause, RENEWAL_RETRY),
                Ok(Ok(Standing::Standby(owner))) => {
                    return self.observer.not_owner(State::Standby, Some(owner), None);
                }
                Ok(Ok(standing)) => {
                    trusted_until = asked_at + TRUSTED_FOR;
                    (fault, pause) = (lease_ran_out(), RENEWAL_INTERVAL);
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
        let mut status = self.observer.status();
        status.held_topics.truncate(MAX_HELD_TOPICS_STORED);
        let claim = Claim {
            holder: replica.name.clone(),
            duration: LEASE_DURATION,
            load: replica.load(),
            status: serde_json::to_string(&Account { status, profile: &self.profile })
                .unwrap_or_default(),
        };
        lease.claim(&claim).await.inspect_err(|fault| self.observer.failed(Stage::Lease, fault))
    }

    fn unsettled(&self) -> Fault {
        Fault::new(
            Scope::Connection,
            format!("outbox {} stopped before its last batch was marked", self.observer.name()),
            "nothing is lost: the next owner marks that batch or sends it again",
        )
    }
}

fn lease_ran_out() -> Fault {
    Fault::new(
        Scope::Connection,
        "the lease ran out before the database confirmed its renewal",
        "check that the database answers, and that this process is not starved of CPU",
    )
}

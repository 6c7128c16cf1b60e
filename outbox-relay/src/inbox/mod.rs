//! The way back: applies the records of Kafka topics to a database, each once.
//!
//! Kafka's consumer group only says who should read a partition. The database says where it goes
//! on, and lets only the replica that claimed it last move that.

mod batch;
mod dead_letters;
pub(crate) mod fetcher;
mod member;
mod ranges;
#[cfg(feature = "cli")]
pub(crate) mod retry;
pub(crate) mod start;
mod term;

use std::{sync::Arc, time::Duration};

use member::Member;
use outbox_core::{
    backoff::Backoff,
    inbox::{Decoder, InboxObserver},
    runtime::{Replica, Task},
};
use outbox_sql::inbox::InboxStore;
use term::{RetryState, TermEnd};
use tokio::time::{Instant, sleep, sleep_until};

use crate::{Fault, Kafka, Publisher, Scope, State, async_trait};

/// Within the 30 seconds that Kubernetes allows a pod by default.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);

/// One inbox with all its parts.
pub(crate) struct InboxTask {
    pub subscription: Subscription,
    pub store: InboxStore,
    pub decoder: Arc<Decoder>,
    pub publisher: Arc<dyn Publisher>,
    pub dead_letter_topic: Arc<str>,
    /// The most records in a transaction.
    pub batch_records: usize,
    pub observer: Arc<InboxObserver>,
}

#[derive(Clone)]
pub(crate) struct Subscription {
    pub kafka: Kafka,
    pub group: String,
    pub topics: Vec<String>,
}

#[async_trait]
impl Task for InboxTask {
    async fn try_open(&self) -> Result<bool, Fault> {
        match self.store.open().await {
            Ok(_) => Ok(true),
            Err(fault) if matches!(fault.scope(), Scope::Setup | Scope::Configuration) => {
                Err(fault.context(format_args!("inbox {}", self.observer.name())))
            }
            Err(fault) => {
                self.observer.failed(&fault);
                self.observer.stalled(Some(fault));
                Ok(false)
            }
        }
    }

    async fn serve(self: Arc<Self>, replica: Arc<Replica>, is_open: bool) -> Result<(), Fault> {
        // A replica that can't reach the database must not take partitions from one that can.
        tokio::select! {
            biased;
            () = replica.stopping() => return Ok(()),
            opened = self.await_database(&replica), if !is_open => opened?,
            () = async {}, if is_open => {}
        }
        let member = Member::join(self.subscription.clone(), self.observer.clone())?;
        let out_of_time = async {
            replica.stopping().await;
            sleep(DRAIN_TIMEOUT).await;
        };
        // A transaction that is cut off rolls back, with its offsets.
        let outcome = tokio::select! {
            outcome = self.consume(&member, &replica) => outcome,
            () = out_of_time => Ok(()),
        };
        member.leave().await;
        outcome.map_err(|fault| fault.context(format_args!("inbox {}", self.observer.name())))
    }

    async fn watch_schemas(self: Arc<Self>) {
        if let Some(schemas) = &self.decoder.schemas {
            schemas.watch(|fault| self.observer.schema_fault(fault)).await;
        }
    }

    fn stopped(&self, fault: Option<Fault>) {
        self.observer.in_group(0, None, None);
        self.observer.idle(State::Stopped, fault);
    }
}

impl InboxTask {
    async fn await_database(&self, replica: &Replica) -> Result<(), Fault> {
        loop {
            sleep(Duration::from_secs(1)).await;
            self.keep_quiet(replica).await;
            if self.try_open().await? {
                return Ok(());
            }
        }
    }

    /// Whenever it is unsure, it drops what it has fetched and asks the database again.
    async fn consume(&self, member: &Member, replica: &Replica) -> Result<(), Fault> {
        let mut retry_state = RetryState::default();
        loop {
            let pause = async {
                sleep_until(retry_state.backoff.as_ref().map_or(Instant::now(), |it| it.retry_at))
                    .await;
                self.keep_quiet(replica).await;
            };
            tokio::select! {
                biased;
                () = replica.stopping() => return Ok(()),
                () = pause => {}
            }
            match self.term(member, replica, &mut retry_state).await {
                Ok(TermEnd::Empty) => return Ok(()),
                Ok(TermEnd::Stopped(fault)) => {
                    return Err(Fault::new(Scope::Row, fault.cause(), fault.remedy()));
                }
                Ok(TermEnd::Interrupted) => {}
                Err(fault) => {
                    self.observer.failed(&fault);
                    let backoff = Backoff::note(&mut retry_state.backoff, fault, Instant::now());
                    if backoff.repeated {
                        self.observer.stalled(Some(backoff.fault.clone()));
                    }
                }
            }
        }
    }

    async fn keep_quiet(&self, replica: &Replica) {
        if replica.is_quiet() {
            self.store.disconnect().await;
            self.observer.idle(State::Paused, None);
            replica.until_quiet(false).await;
            self.observer.idle(State::Starting, None);
        }
    }
}

//! Performs the engine's actions through the ports, for as long as this replica owns the outbox.

mod calls;
mod candidacy;
mod leftovers;
mod maintenance;
mod ownership;
mod perform;
mod recovery;
mod replica;
mod standby;
mod term;

use std::{panic, pin::pin, sync::Arc};

use async_trait::async_trait;
pub use replica::{Replica, host_name};
use tokio::task::{JoinError, JoinSet};

use crate::{
    Fault, Lease, Publisher, Scope, Store,
    engine::Settings,
    observe::Observer,
    pipeline::Pipeline,
    ports::{Maintenance, Profile, Roster},
};

/// One outbox with all its parts.
pub struct OutboxTask {
    /// Where rows come from.
    pub store: Arc<dyn Store>,
    /// Without a lease, this process is the only owner.
    pub lease: Option<Arc<dyn Lease>>,
    /// Without it, replicas know nothing of each other's settings.
    pub roster: Option<Arc<dyn Roster>>,
    /// What it tells other replicas of its settings.
    pub profile: Profile,
    /// Without it there are no requests, no held aggregates and no retention.
    pub maintenance: Option<Arc<dyn Maintenance>>,
    /// Where records go.
    pub publisher: Arc<dyn Publisher>,
    /// What lies between the two.
    pub pipeline: Pipeline,
    /// Its bounds and pace.
    pub settings: Settings,
    /// Its status and metrics.
    pub observer: Arc<Observer>,
}

/// When a relay ends by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Until {
    /// Never.
    Shutdown,
    /// Once each outbox has no row that it could send, and each inbox no lag.
    Empty,
}

/// An outbox or an inbox, as a relay runs it.
#[async_trait]
pub trait Task: Send + Sync + 'static {
    /// Gives false if its tables may yet open by themselves.
    async fn try_open(&self) -> Result<bool, Fault>;

    /// Fails if the broker would refuse all that it sends.
    async fn check_topics(self: Arc<Self>) -> Result<(), Fault> {
        Ok(())
    }

    /// Works until the replica stops, or has nothing left to do.
    async fn serve(self: Arc<Self>, replica: Arc<Replica>, is_open: bool) -> Result<(), Fault>;

    /// Keeps its schemas current and their fault in its status, whatever its state.
    async fn watch_schemas(self: Arc<Self>);

    /// Shows in its status that the relay has ended.
    fn stopped(&self, fault: Option<Fault>);
}

/// Runs until `shutdown` resolves, and then finishes what is under way.
pub async fn run(
    workers: Vec<Arc<dyn Task>>,
    replica: Replica,
    shutdown: impl Future<Output = ()>,
) -> Result<(), Fault> {
    let _watches = JoinSet::from_iter(workers.iter().map(|it| it.clone().watch_schemas()));
    let result = supervise(&workers, Arc::new(replica), shutdown).await;
    for worker in &workers {
        worker.stopped(result.clone().err());
    }
    result
}

async fn supervise(
    workers: &[Arc<dyn Task>],
    replica: Arc<Replica>,
    shutdown: impl Future<Output = ()>,
) -> Result<(), Fault> {
    let mut shutdown = pin!(shutdown);
    // One wrong table must show before any other outbox publishes.
    let mut opened = Vec::new();
    for worker in workers {
        tokio::select! {
            biased;
            () = &mut shutdown => return Ok(()),
            () = replica.until_quiet(true) => opened.push(false),
            result = worker.try_open() => opened.push(result?),
        }
    }
    let mut tasks = JoinSet::new();
    for (worker, is_open) in workers.iter().zip(opened) {
        tasks.spawn(worker.clone().serve(replica.clone(), is_open));
    }
    // Beside the work, since a broker may be down, and such a topic only makes its rows wait.
    let mut checks = JoinSet::from_iter(workers.iter().map(|it| it.clone().check_topics()));
    let mut result = Ok(());
    loop {
        tokio::select! {
            biased;
            () = &mut shutdown, if !replica.is_stopping() => replica.stop(),
            Some(checked) = checks.join_next() => if let Err(fault) = or_panic(checked) {
                replica.stop();
                result = Err(graver(result.err(), fault));
            },
            ended = tasks.join_next() => match ended.map(or_panic) {
                None => return result,
                Some(Ok(())) => {}
                Some(Err(fault)) => {
                    // Rows that one outbox has left are no reason to stop the others.
                    if fault.scope() != Scope::Row {
                        replica.stop();
                    }
                    result = Err(graver(result.err(), fault));
                }
            },
        }
    }
}

/// The first fault, unless that only tells of rows that were left. Those are all told.
fn graver(first: Option<Fault>, next: Fault) -> Fault {
    match first {
        Some(first) if first.scope() != Scope::Row => first,
        Some(first) if next.scope() == Scope::Row => {
            let remedy = match (first.remedy(), next.remedy()) {
                (all, one) if all.contains(one) => all.to_owned(),
                (all, one) => format!("{all}; {one}"),
            };
            Fault::new(Scope::Row, format!("{}; {}", first.cause(), next.cause()), remedy)
        }
        _ => next,
    }
}

/// Passes a panic in a port on to whoever runs the relay.
fn or_panic<T>(joined: Result<T, JoinError>) -> T {
    joined.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(payload) => panic::resume_unwind(payload),
        Err(cancelled) => panic::resume_unwind(Box::new(cancelled)),
    })
}

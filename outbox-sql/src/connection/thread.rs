use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, atomic::Ordering, mpsc},
    time::Duration,
};

use outbox_core::{Fault, Scope, runtime::host_name};
use tokio::{sync::oneshot, time::timeout};

use super::{ConnectionString, Error, Gate};
use crate::{
    Dialect,
    driver::{
        Diagnostic, Sql,
        odbc::{self, Session},
    },
};

type Job = Box<dyn FnOnce(&mut Session<'_>) + Send>;

/// The thread that owns a connection. Dropping this lets it close the connection and end.
pub(super) struct ConnectionThread {
    jobs: mpsc::Sender<Job>,
    gate: Arc<Gate>,
    dialect: Dialect,
}

impl ConnectionThread {
    pub async fn open(
        gate: Arc<Gate>,
        connection: ConnectionString,
        dialect: Dialect,
        limit: Duration,
    ) -> Result<Self, Error> {
        let (jobs, inbox) = mpsc::channel();
        let (opened, outcome) = oneshot::channel();
        let thread = Self { jobs, gate: gate.clone(), dialect };
        let string = connection.clone();
        let body = move || match odbc::connect(&string.render(), limit) {
            Ok(open) => {
                let _ = opened.send(Ok(()));
                serve(open, &inbox);
            }
            Err(diagnostic) => {
                let error = Error::of_sign_on(&diagnostic, dialect.syntax(), &string);
                gate.note_failure(&string, &error);
                let _ = opened.send(Err(error));
            }
        };
        std::thread::Builder::new().name("odbc".into()).spawn(body).map_err(|error| {
            let cause = format!("no thread could be started for a connection: {error}");
            Fault::new(Scope::Process, cause, "raise the limit on threads or memory")
        })?;
        let remedy = dialect.syntax().remedy_if_unreachable(&connection);
        wait(outcome, limit, || Error::sign_on_timed_out(limit, remedy)).await??;
        for statement in dialect.syntax().session_setup() {
            thread.call(move |session| session.execute(&Sql::new(statement)), limit).await?;
        }
        let set_client_info = dialect.syntax().set_client_info(&host_name());
        let gate = &thread.gate;
        if let Some(sql) =
            set_client_info.filter(|_| !gate.skips_client_info.load(Ordering::Relaxed))
            && thread.call(move |session| Ok(session.execute(&sql).is_err()), limit).await?
        {
            // After a service has failed, IBM's driver can fail every further statement.
            gate.skips_client_info.store(true, Ordering::Relaxed);
            return Box::pin(Self::open(gate.clone(), connection, dialect, limit)).await;
        }
        Ok(thread)
    }

    pub async fn call<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Session<'_>) -> Result<T, Diagnostic> + Send + 'static,
        limit: Duration,
    ) -> Result<T, Error> {
        let (reply, outcome) = oneshot::channel();
        // If the thread has ended, the reply is dropped with the job, and `wait` says so.
        let _ = self.jobs.send(Box::new(move |session| drop(reply.send(job(session)))));
        let syntax = self.dialect.syntax();
        let answer = wait(outcome, limit, || Error::statement_timed_out(limit, syntax)).await?;
        answer.map_err(|diagnostic| Error::of_statement(&diagnostic, syntax))
    }
}

impl Drop for ConnectionThread {
    /// The token waits behind whatever the thread is stuck in, and so counts it as abandoned.
    fn drop(&mut self) {
        let token = self.gate.abandoned.clone();
        let _ = self.jobs.send(Box::new(move |_| drop(token)));
    }
}

async fn wait<T>(
    outcome: oneshot::Receiver<T>,
    limit: Duration,
    timed_out: impl FnOnce() -> Error,
) -> Result<T, Error> {
    let answer = timeout(limit, outcome).await.map_err(|_| timed_out())?;
    answer.map_err(|_| Error::driver_crashed())
}

/// The wrapper panics if it can't free a handle, as happens once a connection has broken.
fn serve(connection: odbc_api::Connection<'static>, jobs: &mpsc::Receiver<Job>) {
    let _ = catch_unwind(AssertUnwindSafe(move || {
        let mut session = Session::new(&connection);
        jobs.iter().for_each(|job| job(&mut session));
    }));
}

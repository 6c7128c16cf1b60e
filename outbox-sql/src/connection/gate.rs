use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard, Once, PoisonError, atomic::AtomicBool},
    time::{Duration, Instant},
};

use outbox_core::{Fault, Scope};

use super::{ConnectionString, Error, thread::ConnectionThread};
use crate::{Database, Dialect, dialect::ErrorClass};

const SIGN_ON_TIMEOUT: Duration = Duration::from_secs(15);
/// Trying a disabled profile does no further harm, and notices when it is enabled again.
const DISABLED_PROFILE_RETRY: Duration = Duration::from_secs(60);
const MAX_ABANDONED_THREADS: usize = 64;

/// Lets one connection sign on at a time, and none with credentials that were refused.
pub(crate) struct Gate {
    /// Set once the database has refused to record the client's name.
    pub(super) skips_client_info: AtomicBool,
    /// Set once it has refused to shorten a wait for a lock.
    pub(super) keeps_lock_waits: AtomicBool,
    turn: Arc<tokio::sync::Mutex<()>>,
    refusal: Mutex<Option<Refusal>>,
    /// One clone is held for each thread that was abandoned and has not ended.
    pub(super) abandoned: Arc<()>,
    plaintext_warning: Once,
}

struct Refusal {
    connection: ConnectionString,
    error: Error,
    retry_at: Option<Instant>,
}

impl Gate {
    pub(super) async fn sign_on(
        self: &Arc<Self>,
        database: &Database,
        dialect: Dialect,
    ) -> Result<ConnectionThread, Error> {
        let turn = self.turn.clone().lock_owned().await;
        let connection = database.connection_string(dialect)?;
        self.admit(&connection)?;
        if let Some(advice) = dialect.syntax().exposure(&connection) {
            self.plaintext_warning.call_once(|| {
                tracing::warn!("the database connection may be unencrypted. Remedy: {advice}");
            });
        }
        // A task of its own, so that the turn lasts as long as the attempt even if the caller leaves.
        let attempt = ConnectionThread::open(self.clone(), connection, dialect, SIGN_ON_TIMEOUT);
        let attempt = tokio::spawn(async move {
            let _turn = turn;
            attempt.await
        });
        attempt.await.map_err(|_| Error::driver_crashed())?
    }

    pub fn forget_refusal(&self) {
        *self.refusal() = None;
    }

    /// Called on the connection's thread, so that a refusal counts however late it comes.
    pub(super) fn note_failure(&self, connection: &ConnectionString, error: &Error) {
        let retry_at = match error.class {
            ErrorClass::ProfileDisabled => Some(Instant::now() + DISABLED_PROFILE_RETRY),
            class if class.scope() == Scope::Credentials => None,
            _ => return,
        };
        let (connection, error) = (connection.clone(), error.clone());
        *self.refusal() = Some(Refusal { connection, error, retry_at });
    }

    fn admit(&self, connection: &ConnectionString) -> Result<(), Error> {
        if let Some(refusal) = &*self.refusal()
            && refusal.connection == *connection
            && refusal.retry_at.is_none_or(|at| Instant::now() < at)
        {
            return Err(refusal.error.clone());
        }
        if Arc::strong_count(&self.abandoned) > MAX_ABANDONED_THREADS {
            let cause =
                format!("{MAX_ABANDONED_THREADS} database calls hang inside the ODBC driver");
            let remedy = "restart the relay, and turn on the driver's TCP keep-alive";
            return Err(Fault::new(Scope::Process, cause, remedy).into());
        }
        Ok(())
    }

    fn refusal(&self) -> MutexGuard<'_, Option<Refusal>> {
        self.refusal.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Default for Gate {
    fn default() -> Self {
        Self {
            skips_client_info: AtomicBool::new(false),
            keeps_lock_waits: AtomicBool::new(false),
            turn: Arc::default(),
            refusal: Mutex::default(),
            abandoned: Arc::default(),
            plaintext_warning: Once::new(),
        }
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate").finish_non_exhaustive()
    }
}

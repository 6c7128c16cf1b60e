use std::{sync::Arc, time::Duration};

use jiff::tz::TimeZone;
use outbox_core::{Fault, Scope, Secret, quiet::find_time_zone};

use crate::{
    Dialect,
    connection::{ConnectionString, Gate},
};

/// How to reach a database through ODBC. Nothing connects until it is needed.
///
/// Clones share one sign-on gate: connections sign on one at a time, and a refused password is
/// not tried again. Make one `Database` for each profile and clone it, since three wrong
/// passwords disable an IBM i profile.
#[derive(Debug, Clone)]
pub struct Database {
    connection: Secret,
    user: Option<String>,
    password: Option<Secret>,
    dialect: Option<Dialect>,
    time_zone: Option<String>,
    pub(crate) statement_timeout: Duration,
    pub(crate) gate: Arc<Gate>,
}

impl Database {
    /// A database from its ODBC connection string, such as
    /// `Driver={IBM i Access ODBC Driver};System=ibmi.example.com;SSL=1`.
    ///
    /// A connection to an IBM i uses TLS unless this string has `SSL=0`.
    pub fn new(connection: impl Into<Secret>) -> Self {
        Self {
            connection: connection.into(),
            user: None,
            password: None,
            dialect: None,
            time_zone: None,
            statement_timeout: Duration::from_secs(30),
            gate: Arc::default(),
        }
    }

    /// The user, in place of any in the connection string.
    #[must_use]
    pub fn user(mut self, user: impl Into<String>) -> Self {
        self.user = Some(user.into());
        self
    }

    /// The password, in place of any in the connection string.
    #[must_use]
    pub fn password(mut self, password: impl Into<Secret>) -> Self {
        self.password = Some(password.into());
        self
    }

    /// The kind of database, where the driver's name does not show it.
    #[must_use]
    pub fn dialect(mut self, dialect: Dialect) -> Self {
        self.dialect = Some(dialect);
        self
    }

    /// The IANA zone, such as `Europe/Berlin`, in which the database writes `CREATED_AT`.
    /// Without it, every row is taken to have the database's present offset from UTC.
    #[must_use]
    pub fn time_zone(mut self, name: impl Into<String>) -> Self {
        self.time_zone = Some(name.into());
        self
    }

    /// How long a statement may take before its connection is abandoned. The default is 30 s.
    #[must_use]
    pub fn statement_timeout(mut self, timeout: Duration) -> Self {
        self.statement_timeout = timeout;
        self
    }

    /// Allows one more attempt with a password that was refused.
    pub fn retry_sign_on(&self) {
        self.gate.forget_refusal();
    }

    pub(crate) fn resolve_time_zone(&self) -> Result<Option<TimeZone>, Fault> {
        self.time_zone.as_deref().map(find_time_zone).transpose()
    }

    pub(crate) fn resolve_dialect(&self) -> Result<Dialect, Fault> {
        let connection = ConnectionString::parse(&self.connection.reveal()?)?;
        let by_driver = connection.get(&["Driver"]).and_then(Dialect::of_driver);
        self.dialect.or(by_driver).ok_or_else(|| {
            Fault::new(
                Scope::Configuration,
                "the connection string does not show what kind of database it is for",
                "name a Driver in it, or set dialect to \"db2i\", \"postgres\" or \"sqlite\"",
            )
        })
    }

    /// The string to sign on with, from the secrets as they are now.
    pub(crate) fn connection_string(&self, dialect: Dialect) -> Result<ConnectionString, Fault> {
        let mut connection = ConnectionString::parse(&self.connection.reveal()?)?;
        if let Some(user) = &self.user {
            connection.set_user(user)?;
        }
        if let Some(password) = &self.password {
            connection.set_password(&password.reveal()?)?;
        }
        dialect.syntax().adjust(&mut connection);
        Ok(connection)
    }
}

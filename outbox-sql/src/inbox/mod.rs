//! Where an inbox's records go, in one transaction with the offsets that say how far it has come.

mod apply;
mod decimal;
mod fit;
mod layout;
mod moment;
mod offsets;
mod repeats;
mod statement;
mod target;

use std::time::Duration;

pub use apply::{Advance, Applied, Row};
use jiff::tz::TimeZone;
pub use offsets::Stored;
use outbox_core::{Fault, Scope, internal::inbox::Source};
pub use statement::Statement;
pub use target::Target;

use crate::{
    Database, Dialect,
    connection::Connection,
    inspect::{self, Check, Finding},
    layout::{TableName, state_library},
};

/// An inbox's target and its own tables, on one connection.
pub struct InboxStore {
    dialect: Dialect,
    connection: Connection,
    /// The table, or the procedure.
    name: TableName,
    target: Target,
    state_library: Option<String>,
    group: String,
    repeat_window: Option<Duration>,
    time_zone: TimeZone,
}

/// What an [`InboxStore`] is made from.
#[allow(missing_docs)]
pub struct Description<'a> {
    pub name: &'a str,
    pub target: Target,
    pub state_library: Option<&'a str>,
    pub group: &'a str,
    pub repeat_window: Option<Duration>,
}

impl InboxStore {
    /// This does not connect.
    pub fn new(database: &Database, description: Description<'_>) -> Result<Self, Fault> {
        let (dialect, target) = (database.resolve_dialect()?, description.target);
        if dialect == Dialect::Sqlite && matches!(target, Target::Procedure(_)) {
            let cause = "procedure is set, but SQLite has no procedures";
            return Err(Fault::new(Scope::Configuration, cause, "use a table with a trigger"));
        }
        let name = TableName::parse(description.name, dialect.syntax())?;
        let own_library = description.state_library.map(|name| state_library(name, dialect));
        let own = [layout::OFFSETS, layout::SEEN]
            .map(|it| TableName::new(None, it.into(), dialect.syntax()));
        let table = (!matches!(target, Target::Procedure(_))).then(|| name.clone());
        Ok(Self {
            dialect,
            connection: Connection::new(database, dialect).changing(own.into_iter().chain(table)),
            state_library: own_library.transpose()?.or(name.library.clone()),
            name,
            target,
            group: description.group.into(),
            repeat_window: description.repeat_window,
            time_zone: database.resolve_time_zone()?.unwrap_or(TimeZone::UTC),
        })
    }

    /// Where each of a [`Statement`]'s values comes from.
    pub fn sources(&self) -> Vec<Source> {
        self.target.sources()
    }

    /// Checks the tables and rights, and learns the target's types as they are now.
    pub async fn open(&self) -> Result<Statement, Fault> {
        self.require_tables().await?;
        let statement = self.statement().await?;
        inspect::refuse_problems(&self.name, &self.access(&statement, "").await)?;
        Ok(statement)
    }

    /// Every check of the database's side of one inbox.
    pub async fn inspect(&self, subject: &str) -> Vec<Finding> {
        let [tables, target] = ["tables", "target"].map(|name| Check::new(name, subject));
        if let Err(fault) = self.require_tables().await {
            return vec![tables.failed(&fault)];
        }
        let mut findings = vec![tables.ok("the inbox's tables exist")];
        match self.statement().await {
            Ok(statement) => {
                findings.push(target.ok(format!("{} takes the values it is given", self.name)));
                findings.extend(self.access(&statement, subject).await);
            }
            Err(fault) => findings.push(target.failed(&fault)),
        }
        findings
    }

    /// The next call connects again.
    pub async fn disconnect(&self) {
        self.connection.close().await;
    }

    async fn access(&self, statement: &Statement, subject: &str) -> Vec<Finding> {
        let access =
            inspect::Access { dialect: self.dialect, connection: &self.connection, subject };
        let needed = self.needed_tables(statement);
        [access.journals(&needed).await, access.rights(&needed).await].concat()
    }
}

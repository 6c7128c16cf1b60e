//! The checks that a relay makes before it starts, and their results. None changes anything.

mod columns;
pub(crate) mod isolation;
mod journal;
mod result;
mod rights;
mod sequence;
mod types;

use std::fmt::Display;

use outbox_core::Fault;
pub use result::{Check, CheckResult, Verdict};

use crate::{
    connection::Connection,
    layout::{Layout, Needed, Right},
};

/// The subject of the checks that hold for a whole database.
pub(crate) const DATABASE: &str = "database";

/// The checks of one outbox, which run on one connection.
pub(crate) struct OutboxChecks<'a> {
    pub layout: &'a Layout,
    pub connection: &'a Connection,
    pub subject: &'a str,
}

/// Checks that tables can be used in transactions, and that this user has the rights to them.
pub(crate) struct AccessChecks<'a> {
    pub connection: &'a Connection,
    pub subject: &'a str,
}

/// Fails if publishing would break a delivery guarantee or repeat rows. The tables must have been read.
///
/// A check that can't run does not stop the relay, because its user may be denied the catalog.
pub(crate) async fn require_safety(layout: &Layout, connection: &Connection) -> Result<(), Fault> {
    let checks = OutboxChecks { layout, connection, subject: "" };
    let mut needed = layout.needed_tables();
    needed.iter_mut().for_each(|table| table.rights.retain(|right| *right != Right::Select));
    let mut results = Vec::from_iter(isolation::check(connection).await);
    results.extend(checks.access().journals(&needed).await);
    results.extend(checks.access().rights(&needed).await);
    results.extend(checks.unusable_processed_at().await);
    results.extend(checks.unusable_types().await);
    results.extend(checks.sequence().await);
    results.extend(checks.encodings().await);
    refuse_problems(&layout.outbox, &results)
}

/// Finds a change to the table that would lose or reorder rows without failing any statement.
pub(crate) async fn unsafe_change(layout: &Layout, connection: &Connection) -> Option<Fault> {
    let checks = OutboxChecks { layout, connection, subject: "" };
    let results = [checks.unusable_processed_at().await, checks.sequence().await];
    results.into_iter().flatten().find(CheckResult::is_problem).map(|problem| problem.to_fault())
}

/// Fails if the outbox can't take part in its writers' transactions.
pub(crate) async fn require_journal(layout: &Layout, connection: &Connection) -> Result<(), Fault> {
    let checks = OutboxChecks { layout, connection, subject: "" };
    let outbox = Needed { table: layout.outbox.clone(), rights: Vec::new() };
    refuse_problems(&layout.outbox, &checks.access().journals(&[outbox]).await)
}

pub(crate) fn refuse_problems(subject: impl Display, results: &[CheckResult]) -> Result<(), Fault> {
    if let Some(problem) = results.iter().find(|result| result.is_problem()) {
        return Err(problem.to_fault());
    }
    for result in results.iter().filter(|result| result.verdict != Verdict::Ok) {
        tracing::warn!("{subject}: {}: {}", result.check, result.to_fault());
    }
    Ok(())
}

impl OutboxChecks<'_> {
    pub fn access(&self) -> AccessChecks<'_> {
        AccessChecks { connection: self.connection, subject: self.subject }
    }

    pub fn check(&self, name: &'static str) -> Check {
        Check::new(name, self.subject)
    }
}

pub(crate) fn names(tables: &[Needed]) -> String {
    tables.iter().map(|needed| &*needed.table.name).collect::<Vec<_>>().join(", ")
}

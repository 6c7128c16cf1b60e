//! An inbox's dead letters, for operators.

use outbox_sql::inbox::{DeadRecord, InboxStore};

pub use crate::inbox::retry::Retried;
use crate::{Database, Fault, Inbox, Kafka};

/// The tables of an inbox, for listing and discarding its dead letters.
pub async fn open(inbox: &Inbox, database: &Database) -> Result<InboxStore, Fault> {
    let store = inbox.store(database)?;
    store.require_tables().await.map(|()| store)
}

/// Applies the records in this order. Unless it is forced, it leaves out one that is overtaken.
pub async fn retry(
    inbox: &Inbox,
    servers: (&Database, &Kafka),
    dead: &[DeadRecord],
    is_forced: bool,
) -> Result<Vec<Retried>, Fault> {
    inbox.wire_alone(servers)?.retry(dead, is_forced).await
}

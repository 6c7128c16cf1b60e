//! Operators' queries. They work beside a running owner, and never take its lease or mark a row.

mod calendar;
mod dead_letters;
mod history;
mod lookup;
mod overview;
mod replicas;
mod window;

use std::time::Duration;

pub use calendar::{Calendar, Moment};
pub use dead_letters::{PendingRow, Resolution, Selection, StoredDeadLetter};
pub use history::{History, Published};
pub use lookup::{Horizon, RowKeys};
use outbox_core::Fault;
pub use overview::Owner;
pub use replicas::Replica;
pub use window::RowFilter;

pub use crate::store::purge::{Purge, Purged};
use crate::{OutboxTable, layout::Survey};

/// An outbox table as operators see it.
pub struct Admin {
    table: OutboxTable,
}

impl Admin {
    /// Fails, with the remedy, unless the table and the relay's own tables are there.
    pub async fn open(table: OutboxTable) -> Result<Self, Fault> {
        Survey::of(&table.layout, &table.reader).await?.require_tables(&table.layout)?;
        table.read_catalog(&table.reader).await?;
        table.require_gathered().await?;
        Ok(Self { table })
    }

    /// Starts deleting the rows that were processed longer ago than this.
    pub async fn purge(&self, older_than: Duration, is_dry_run: bool) -> Result<Purge<'_>, Fault> {
        Purge::begin(&self.table, older_than, is_dry_run).await
    }
}

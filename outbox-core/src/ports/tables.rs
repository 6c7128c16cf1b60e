//! Ordinary tables, as a feed copies and polls them.

use std::{ops::Range, sync::Arc, time::Duration};

use async_trait::async_trait;

use super::Limits;
use crate::model::{Fault, TableLayout};

/// A row's values in the columns by which it is sorted. Only the database can compare two places,
/// since its collation decides the order.
pub type Place = Vec<String>;

/// A value of the polled column: an id, or a timestamp in whole seconds since 1970. A timestamp
/// without a zone is counted as if it were in UTC.
pub type Stamp = i64;

/// A feed's tables, each known by its number in the configuration.
///
/// No call leaves a lock or a transaction behind. A statement that the database refuses is a fault.
#[async_trait]
pub trait Tables: Send + Sync + 'static {
    /// Checks the rights and the relay's own tables before a start.
    async fn open(&self) -> Result<(), Fault>;

    /// A table's layout, which the other calls then use. Unless `must_be_current` is set, it may be
    /// the one that was read last.
    async fn describe(
        &self,
        table: usize,
        must_be_current: bool,
    ) -> Result<Arc<TableLayout>, Fault>;

    /// Reads every table's layout anew, with as few statements as it can.
    async fn describe_all(&self) -> Result<(), Fault>;

    /// Something that changes when a table is emptied or created again, if the database has that.
    async fn storage_id(&self, _table: usize) -> Result<Option<String>, Fault> {
        Ok(None)
    }

    /// Estimates a table's rows, and divides its keys into at most this many ranges.
    async fn plan_snapshot(&self, table: usize, ranges: usize) -> Result<SnapshotPlan, Fault>;

    /// The first committed rows that match. It waits for a locked row, and never leaves one out.
    /// Calls with different numbers of `reader` can run at the same time.
    async fn read(&self, query: &RowQuery) -> Result<RowPage, Fault>;

    /// The database's clock.
    async fn clock(&self) -> Result<Clock, Fault>;

    /// The highest stamp from `from` on and before `until`. It may be that of an uncommitted row.
    async fn highest_stamp(
        &self,
        table: usize,
        from: Option<Stamp>,
        until: Option<Stamp>,
    ) -> Result<Option<Stamp>, Fault>;

    /// Every transaction that may have taken a stamp, and may yet commit it. If the list could be
    /// incomplete, as for want of an authority, that is a fault.
    async fn open_transactions(&self) -> Result<Vec<OpenTransaction>, Fault>;

    /// The database's transaction ids, if this table's writers can each stamp in a zone of their own.
    /// Only then is [`RowSpan::Late`] asked for.
    async fn transaction_ids(&self, _table: usize) -> Result<Option<TransactionIds>, Fault> {
        Ok(None)
    }

    /// Closes every connection, for quiet hours. The next call connects again.
    async fn disconnect(&self);
}

/// The answer to [`Tables::plan_snapshot`].
#[derive(Debug, Default)]
pub struct SnapshotPlan {
    /// About how many rows the table has.
    pub estimated_rows: u64,
    /// The last place of each range but the last, in order.
    pub bounds: Vec<Place>,
}

/// Which rows to read.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub struct RowQuery {
    pub table: usize,
    pub reader: usize,
    pub span: RowSpan,
    /// Only rows beyond this place.
    pub after: Option<Place>,
    pub limits: Limits,
}

/// The rows that a series of pages goes through.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub enum RowSpan {
    /// In the order of the key, up to and including a place.
    Keys { through: Option<Place> },
    /// In the order of the polled column and then of the key, from one stamp on and before another.
    Stamps { from: Option<Stamp>, until: Stamp },
    /// The same, but only the rows that were written by the transactions with these ids.
    Late { from: Option<Stamp>, until: Stamp, transactions: Range<i64> },
}

/// The answer to [`Tables::read`].
#[derive(Debug, Default)]
pub struct RowPage {
    /// The rows in order. There may be none, even if more follow.
    pub rows: Vec<Row>,
    /// What comes after them.
    pub end: PageEnd,
}

/// What follows a page.
#[derive(Debug, Default)]
pub enum PageEnd {
    /// No more rows match.
    #[default]
    Last,
    /// More rows may match beyond this place.
    More(Place),
    /// The first row that matches can't be read, so the page has none.
    Unreadable(UnreadableRow),
}

/// One row of a table.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Row {
    /// A JSON object of the published columns.
    pub json: Vec<u8>,
    /// The relative record number, if that is the table's key.
    pub record_number: Option<u64>,
    /// The polled column, as a stamp and as the database writes it.
    pub stamp: Option<(Stamp, String)>,
}

/// A row that has no JSON form.
#[derive(Debug)]
pub struct UnreadableRow {
    /// As much of the row as can be read. Only its key is shown, after it has been protected.
    pub row: Row,
    /// What is wrong, and the remedy. It quotes no value.
    pub fault: Fault,
}

/// The database's clock at one moment.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Clock {
    /// Milliseconds since 1970 in UTC.
    pub utc_millis: i64,
    /// The offset from UTC in seconds of each zone in which the database may write local times.
    pub offsets: Vec<i64>,
}

/// A transaction that has not ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OpenTransaction {
    /// It stays the same until the transaction ends, and no later transaction has it.
    pub id: String,
    /// The job or session for messages, such as `the session 4711`.
    pub name: String,
    /// How long ago it began.
    pub age: Age,
}

/// How far the database's ascending transaction ids have come.
#[derive(Debug, Clone)]
pub struct TransactionIds {
    /// The ids below `next` whose transactions may still write to the table.
    pub open: Vec<i64>,
    /// No transaction with this id or a higher one has ended.
    pub next: i64,
}

/// What is known of a transaction's age.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Age {
    /// It has taken no stamp longer ago than this.
    Exact(Duration),
    /// The database's figure, which is relied on only where a table has no watermark yet.
    Reported(Duration),
    /// It may have been listed under another id before, as a prepared transaction was.
    Unknown,
}

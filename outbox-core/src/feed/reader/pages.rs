//! Reads pages of a table, and only in a layout that suits its consumers.

use std::sync::Arc;

use tokio::task::JoinSet;

use super::Reader;
use crate::{
    feed::records::Shaper,
    model::{Fault, Scope, TableLayout},
    ports::{PageEnd, RowPage, RowQuery},
};

/// A page is read again if the table was altered meanwhile, at most this many times.
const MAX_REREADS: usize = 3;

/// Pages that are being read, each with the number of its reader.
pub(super) type Reads = JoinSet<(usize, Result<RowPage, Fault>)>;

impl Reader {
    /// The layout in which a table is read, once it is known to suit the consumers.
    pub(super) async fn layout(&mut self, table: usize) -> Result<Arc<TableLayout>, Fault> {
        match &self.shapers[table] {
            Some(shaper) => Ok(shaper.layout.clone()),
            None => self.adopt(table, self.feed.tables.describe(table, false).await?).await,
        }
    }

    /// Reads a table's layout anew, and gives true if it has changed in a way that is safe.
    pub(super) async fn check_layout(&mut self, table: usize) -> Result<bool, Fault> {
        let layout = self.feed.tables.describe(table, true).await?;
        if self.shapers[table].as_ref().is_some_and(|shaper| shaper.layout == layout) {
            return Ok(false);
        }
        self.feed.check_rules().await?;
        self.adopt(table, layout).await.map(|_| true)
    }

    /// Checks the layout after a failure, since a change explains it better than the database does.
    pub(super) async fn explain_by_layout<T>(
        &mut self,
        table: usize,
        result: Result<T, Fault>,
    ) -> Result<T, Fault> {
        if result.is_err() {
            self.check_layout(table).await?;
        }
        result
    }

    pub(super) async fn adopt(
        &mut self,
        table: usize,
        layout: Arc<TableLayout>,
    ) -> Result<Arc<TableLayout>, Fault> {
        let feed = self.feed.clone();
        let Some(state) = self.table_state_mut(table) else { return Ok(layout) };
        if state.settings != feed.settings_of(table, &layout) {
            let cause = format!("the polled column of {} has changed", layout.full_name());
            return Err(Fault::new(Scope::Connection, cause, "none: the table starts afresh"));
        }
        state.layout = feed.accept_layout(table, layout.clone(), Some(&state.layout)).await?;
        let generation = state.generation;
        self.shapers[table] =
            Some(Shaper::new(feed, table, layout.clone(), (self.id_key, generation))?);
        Ok(layout)
    }

    /// Reads pages of one table at the same time. They count only if the layout is the same after
    /// them, or a row could lack a new column or have a changed one.
    pub(super) async fn read_pages(
        &mut self,
        table: usize,
        queries: Vec<RowQuery>,
        mut started: Option<Reads>,
    ) -> Result<Vec<RowPage>, Fault> {
        self.layout(table).await?;
        for _ in 0..MAX_REREADS {
            let mut pages =
                started.take().unwrap_or_else(|| self.start_reads(&queries)).join_all().await;
            if self.check_layout(table).await? {
                continue;
            }
            pages.sort_by_key(|(reader, _)| *reader);
            let shaper = self.shaper(table)?;
            let pages = pages.into_iter().map(|(_, page)| match page {
                Ok(RowPage { end: PageEnd::Unreadable(row), .. }) => Err(shaper.fault_of(row)),
                other => other,
            });
            return pages.collect();
        }
        let cause = format!("{} keeps being altered", self.feed.settings.tables[table].name);
        Err(Fault::new(
            Scope::Connection,
            cause,
            "none: the feed goes on once its layout stays the same",
        ))
    }

    pub(super) fn start_reads(&self, queries: &[RowQuery]) -> Reads {
        JoinSet::from_iter(queries.iter().cloned().map(|query| {
            let tables = self.feed.tables.clone();
            async move { (query.reader, tables.read(&query).await) }
        }))
    }
}

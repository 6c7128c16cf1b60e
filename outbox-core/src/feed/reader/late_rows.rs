//! Moves the watermark of a table whose writers can each stamp in a zone of their own, and finds
//! the rows that are stamped below it, as those of a writer further west are.
//!
//! The watermark moves together with a transaction id, and only once every transaction below that
//! id has ended. A row that its window has missed therefore has a higher id, by which a later step
//! finds it. No row of the zone furthest east has such an id, so none of them is sent twice.

use tokio::time::Instant;

use super::{Reader, rest::Rest};
use crate::{
    feed::state::{LateSearch, Window},
    model::Fault,
    ports::{Stamp, TransactionIds},
};

/// No two zones are further apart.
const WIDEST_ZONE_GAP: Stamp = 26 * 3_600 + 60;
/// A full search goes through a day's changes, so it is followed by a pause this many times as long.
const REST_FACTOR: u32 = 20;

/// What a reader remembers of these searches between polls.
pub(super) struct LateRows {
    /// For each table, the next step.
    pub steps: Vec<Option<WaitingStep>>,
    /// For each table, when its next full search is due.
    due_at: Vec<Instant>,
    rests: Vec<Rest>,
    /// When the pauses after all full searches so far will have passed.
    rested_at: Instant,
}

/// A watermark that becomes safe once the transactions below an id have ended.
#[derive(Clone, Copy)]
pub(super) struct WaitingStep {
    watermark: Option<Stamp>,
    transaction: i64,
    since: Instant,
}

impl LateRows {
    pub fn new(tables: usize, now: Instant) -> Self {
        let rests = vec![Rest::new(REST_FACTOR); tables];
        Self { steps: vec![None; tables], due_at: vec![now; tables], rests, rested_at: now }
    }

    pub fn has_work(&self, table: usize) -> bool {
        self.steps[table].is_some() || Instant::now() >= self.due_at[table]
    }
}

impl Reader {
    /// The search of a table that is new to the feed.
    pub(super) fn begin_late_search(
        &self,
        ids: &TransactionIds,
        watermark: Option<Stamp>,
    ) -> LateSearch {
        let awaited = ids.open.iter().filter(|_| self.feed.settings.fixed_lag.is_none());
        let ended = awaited.copied().fold(ids.next, i64::min);
        LateSearch { ended, searched: (ended, watermark), found: Vec::new() }
    }

    /// Moves the watermark towards `safe`, and opens the windows that this makes due. The ids must
    /// have been read after `safe` was found to be safe.
    pub(super) async fn advance_with_ids(
        &mut self,
        table: usize,
        safe: Option<Stamp>,
        ids: &TransactionIds,
    ) -> Result<(), Fault> {
        let Some(poll) = self.poll_state(table) else { return Ok(()) };
        let watermark = poll.watermark;
        // Ids start again in a database that was restored from a dump.
        let known = poll.late_search.take().filter(|it| it.ended <= ids.next);
        let mut search = known.unwrap_or_else(|| self.begin_late_search(ids, watermark));
        let step = self.take_step(table, safe.max(watermark), search.ended, ids);
        if let Some(step) = step {
            self.search_late_rows(table, &mut search, watermark, step).await?;
        }
        let Some(poll) = self.poll_state(table) else { return Ok(()) };
        poll.advance(step.and_then(|it| it.watermark));
        poll.window = poll.window.take().or_else(|| search.found.pop());
        poll.late_search = Some(search);
        Ok(())
    }

    /// Gives the furthest step whose transactions have ended, and lets the next one wait.
    fn take_step(
        &mut self,
        table: usize,
        safe: Option<Stamp>,
        ended: i64,
        ids: &TransactionIds,
    ) -> Option<WaitingStep> {
        let (fixed_lag, waiting) =
            (self.feed.settings.fixed_lag, &mut self.poller.late_rows.steps[table]);
        let is_safe = |step: &WaitingStep| {
            !ids.open.iter().any(|id| (ended..step.transaction).contains(id))
                || fixed_lag.is_some_and(|lag| step.since.elapsed() >= lag)
        };
        let earlier = waiting.take().filter(|it| it.transaction <= ids.next);
        let watermark = safe.max(earlier.and_then(|it| it.watermark));
        let latest = WaitingStep { watermark, transaction: ids.next, since: Instant::now() };
        if is_safe(&latest) {
            return Some(latest);
        }
        *waiting = earlier.filter(|it| !is_safe(it)).or(Some(latest));
        earlier.filter(is_safe)
    }

    /// Each step searches the stamps that were passed since the last full search, which are few.
    /// The next full search covers the stamps below them.
    async fn search_late_rows(
        &mut self,
        table: usize,
        search: &mut LateSearch,
        watermark: Option<Stamp>,
        step: WaitingStep,
    ) -> Result<(), Fault> {
        // The watermark goes back with the clock.
        search.searched.1 = search.searched.1.min(watermark);
        let (searched, boundary) = search.searched;
        let rows_since = |first: i64, from: Option<Stamp>, until: Option<Stamp>| {
            let until = until.filter(|_| from < until && first < step.transaction)?;
            Some(Window { transactions: Some(first..step.transaction), ..Window::new(from, until) })
        };
        let recent = rows_since(search.ended, boundary, watermark);
        search.found.extend(self.unless_empty(table, recent).await?);
        search.ended = step.transaction;
        let began_at = Instant::now();
        if began_at >= self.poller.late_rows.due_at[table] {
            let older = rows_since(searched, boundary.map(|it| it - WIDEST_ZONE_GAP), boundary);
            search.found.extend(self.unless_empty(table, older).await?);
            search.searched = (step.transaction, step.watermark.max(watermark));
            let LateRows { due_at, rests, rested_at, .. } = &mut self.poller.late_rows;
            *rested_at = Instant::now().max(*rested_at) + rests[table].after(began_at.elapsed());
            due_at[table] = *rested_at;
        }
        Ok(())
    }

    async fn unless_empty(
        &mut self,
        table: usize,
        window: Option<Window>,
    ) -> Result<Option<Window>, Fault> {
        let Some(window) = window else { return Ok(None) };
        let has_rows = self.feed.has_rows_in(table, &window).await;
        Ok(self.explain_by_layout(table, has_rows).await?.then_some(window))
    }
}

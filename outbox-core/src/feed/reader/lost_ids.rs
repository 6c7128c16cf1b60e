//! Follows ids that go back. Where new rows may already have ids below a watermark, the feed stops
//! until an operator has chosen a new snapshot or accepted the gap.

use jiff::Timestamp;

use super::{Reader, Step};
use crate::{
    feed::{
        requests::ACCEPTED_GAP,
        state::{PollState, Window},
    },
    model::{Fault, Scope},
    ports::Stamp,
};

const MAX_NAMED_TABLES: usize = 10;

impl Reader {
    /// Fails unless an operator has accepted the feed's gap.
    pub(super) fn pass_id_gap(&mut self) -> Result<Step, Fault> {
        let (feed, gap) = (&self.feed.name, self.state.gap.clone().unwrap_or_default());
        if self.requests.get(ACCEPTED_GAP) != Some(&gap) {
            let snapshot = match self.tables_with_lost_ids()[..] {
                [table] => format!("{feed} {table}"),
                _ => feed.clone(),
            };
            let remedy = format!(
                "run `outbox-relay snapshot {snapshot}`, which publishes all rows again; or go on without any such rows with `outbox-relay accept-gap {feed}`"
            );
            return Err(Fault::new(Scope::Row, gap, remedy));
        }
        tracing::warn!(feed, "an operator has the feed go on: {gap}");
        let polls = self.state.tables.values_mut().filter_map(|table| table.poll.as_mut());
        polls.for_each(|poll| poll.has_lost_ids = false);
        Ok(Step { records: Vec::new(), must_be_marked: true })
    }

    /// Follows the table's ids if they have gone back. That is a gap only if a new row may already
    /// be among those that are left.
    pub(super) async fn check_ids(
        &mut self,
        table: usize,
        highest: Option<Stamp>,
        step: &mut Step,
    ) -> Result<(), Fault> {
        let next = highest.map(|it| it.saturating_add(1));
        self.poller.limit_bounds(table, next);
        let Some(&mut PollState { watermark, highest_id, .. }) = self.poll_state(table) else {
            return Ok(());
        };
        // A row may be missing for an uncommitted delete, so a committed read decides.
        if highest.is_some() && highest < highest_id {
            if !self.feed.has_rows_in(table, &Window::new(highest_id, Stamp::MAX)).await? {
                let why = "no longer has the highest id that the feed had reached";
                self.note_id_gap(table, highest, why, step);
                // If the table was cleared, its new snapshot closes the gap before the feed stops.
                self.watch_next(table);
            }
        } else if let Some(until) = watermark.filter(|_| next < watermark)
            && !self.feed.has_rows_in(table, &Window::new(next, until)).await?
        {
            self.go_back_to(table, highest, step);
        }
        Ok(())
    }

    /// Has every id above `highest` count as unread.
    fn go_back_to(&mut self, table: usize, highest: Option<Stamp>, step: &mut Step) {
        let Some(state) = self.table_state_mut(table) else { return };
        let Some(poll) = state.poll.as_mut() else { return };
        poll.watermark = poll.watermark.min(highest.map(|it| it.saturating_add(1)));
        poll.window = (poll.window.take().zip(poll.watermark))
            .map(|(window, end)| Window { until: window.until.min(end), ..window });
        let has_lost_rows = highest < poll.highest_id;
        poll.highest_id = poll.highest_id.min(highest);
        // A new row that equals a deleted one is no repeat. A snapshot finds stale keys by its
        // generation, and so must keep that.
        if has_lost_rows && state.snapshot.is_none() {
            state.generation = fastrand::u32(..);
            self.shapers[table] = None;
        }
        step.must_be_marked = true;
    }

    /// The watermark goes back at once, so that an accepted gap holds no row that is added later.
    /// The time tells this gap from every other, so that accepting it accepts no later one.
    pub(super) fn note_id_gap(
        &mut self,
        table: usize,
        highest: Option<Stamp>,
        why: &str,
        step: &mut Step,
    ) {
        self.go_back_to(table, highest, step);
        let Some(poll) = self.poll_state(table) else { return };
        poll.has_lost_ids = true;
        self.poller.forget_bounds();
        let mut tables = self.tables_with_lost_ids();
        if tables.len() > MAX_NAMED_TABLES {
            tables.splice(MAX_NAMED_TABLES.., ["and others"]);
        }
        let (tables, name) = (tables.join(", "), &self.feed.settings.tables[table].name);
        self.state.gap = Some(format!(
            "the feed may have missed new rows in {tables}, because {name} {why} (noticed at {:.0})",
            Timestamp::now()
        ));
    }

    /// A gap ends when it is accepted, or when each of its tables starts afresh.
    pub(super) fn forget_closed_id_gap(&mut self) {
        if self.is_polled() && self.tables_with_lost_ids().is_empty() {
            self.state.gap = None;
        }
    }

    fn tables_with_lost_ids(&self) -> Vec<&str> {
        let tables = self.state.tables.iter();
        let lost = tables.filter(|(_, it)| it.poll.as_ref().is_some_and(|it| it.has_lost_ids));
        lost.map(|(name, _)| name.as_str()).collect()
    }
}

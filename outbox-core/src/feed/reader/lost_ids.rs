//! Stops a feed that polls ids where new rows may have ids below a watermark, until an operator has
//! chosen a new snapshot or accepted the gap.

use jiff::Timestamp;

use super::{Reader, Step};
use crate::{
    feed::{requests::ACCEPTED_GAP, state::Window},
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

    /// Notes a gap if the table's ids have gone back, as they do when it is emptied and filled.
    pub(super) async fn check_ids(
        &mut self,
        table: usize,
        highest: Option<Stamp>,
        step: &mut Step,
    ) -> Result<(), Fault> {
        let published = self.poll_state(table).and_then(|poll| poll.highest_id);
        // The highest id may be that of an uncommitted delete, so a committed read decides.
        if highest.is_some()
            && highest < published
            && !self.feed.has_rows_in(table, &Window::new(published, Stamp::MAX)).await?
        {
            self.note_id_gap(
                table,
                highest,
                "no longer has the highest id that was published",
                step,
            );
        }
        Ok(())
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
        let Some(poll) = self.poll_state(table) else { return };
        poll.watermark = poll.watermark.min(highest.map(|it| it.saturating_add(1)));
        (poll.has_lost_ids, poll.highest_id) = (true, poll.highest_id.min(highest));
        self.poller.forget_bounds();
        let mut tables = self.tables_with_lost_ids();
        if tables.len() > MAX_NAMED_TABLES {
            tables.splice(MAX_NAMED_TABLES.., ["and others"]);
        }
        let (tables, name) = (tables.join(", "), &self.feed.settings.tables[table].name);
        self.state.gap = Some(format!(
            "the feed may have passed the ids of new rows in {tables}, because {name} {why} (noticed at {:.0})",
            Timestamp::now()
        ));
        step.must_be_marked = true;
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

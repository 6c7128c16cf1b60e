//! Stops a feed that polls ids where new rows may have ids below its watermark, until an operator
//! has chosen a new snapshot or accepted the gap.

use jiff::Timestamp;

use super::{Reader, Step};
use crate::{
    feed::{requests::ACCEPTED_GAP, state::Window},
    model::{Fault, Scope},
    ports::Stamp,
};

impl Reader {
    /// Fails while the table has such a gap, and notes one if its highest id has gone back.
    pub(super) async fn check_ids(
        &mut self,
        table: usize,
        highest: Option<Stamp>,
        step: &mut Step,
    ) -> Result<(), Fault> {
        let (feed, accepted) = (self.feed.clone(), self.requests.get(ACCEPTED_GAP).cloned());
        let Some(poll) = self.poll_state(table) else { return Ok(()) };
        if let Some(gap) = poll.gap.take_if(|gap| Some(&*gap) == accepted.as_ref()) {
            tracing::warn!(feed = feed.name, "an operator has the feed go on: {gap}");
            poll.watermark = poll.watermark.min(highest.map(|it| it.saturating_add(1)));
            (poll.highest_id, step.must_be_marked) = (None, true);
        } else if let Some(gap) = &poll.gap {
            let (feed, table) = (&feed.name, &feed.settings.tables[table].name);
            let remedy = format!(
                "run `outbox-relay snapshot {feed} {table}`, which publishes all its rows again; or, if no such rows were added, go on with `outbox-relay accept-gap {feed}`"
            );
            return Err(Fault::new(Scope::Row, gap, remedy));
        } else if highest.is_some() && highest < poll.highest_id {
            // The highest id may be that of an uncommitted delete, so a committed read decides.
            let rest = Window::new(poll.highest_id, Stamp::MAX);
            if !feed.has_rows_in(table, &rest).await? {
                self.doubt_ids(table, "it no longer has the highest id that was published", step);
            }
        }
        Ok(())
    }

    /// The time tells this gap from every other, so that accepting it accepts no later one.
    pub(super) fn doubt_ids(&mut self, table: usize, why: &str, step: &mut Step) {
        let (name, now) = (&self.feed.settings.tables[table].name, Timestamp::now());
        let gap = format!(
            "{name} may have new rows with ids that the feed has passed, because {why} (noticed at {now:.0})"
        );
        self.poll_state(table).into_iter().for_each(|poll| poll.gap = Some(gap.clone()));
        step.must_be_marked = true;
    }

    /// The gap at which a poll stops, since it looks at the tables in their order.
    pub(super) fn first_id_gap(&self) -> Option<String> {
        let mut tables = 0..self.feed.settings.tables.len();
        tables.find_map(|table| self.table_state(table)?.poll.as_ref()?.gap.clone())
    }
}

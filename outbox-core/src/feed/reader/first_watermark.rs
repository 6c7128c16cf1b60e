//! Gives a table that is new to a polled feed its first watermark.
//!
//! That can take as long as an open transaction lasts. A snapshot covers the rows that are written
//! meanwhile. Without one, the watermark must be where the first poll found the table.

use super::{
    Reader, Step,
    polling::{QUICK_START, Seen},
};
use crate::{
    feed::{
        Changes,
        state::{FirstPoll, PollState, TableState},
    },
    model::Fault,
    ports::Stamp,
};

impl Reader {
    /// Starts the table, unless it has to wait for a bound that is `safe`.
    pub(super) async fn start_polling(
        &mut self,
        table: usize,
        seen: Option<&Seen>,
        safe: Option<Stamp>,
        step: &mut Step,
    ) -> Result<(), Fault> {
        let feed = self.feed.clone();
        let name = &feed.settings.tables[table].name;
        if let Some(seen) = seen {
            if !self.gets_snapshot(table) && !self.state.first_polls.contains_key(name) {
                let settings = feed.settings_of(table, &*self.layout(table).await?);
                let bound = safe.unwrap_or_else(|| seen.bound_of_old_rows());
                self.state.first_polls.insert(name.clone(), FirstPoll { settings, bound });
                step.must_be_marked = true;
            }
            // Rows are left to the snapshot only once the clock has passed them, or else the first
            // poll would send them again.
            let has_ticked = Some(seen.newest_bound()) >= self.target(table)
                || self.poller.began_at.elapsed() >= QUICK_START;
            if !has_ticked || safe.is_none() {
                return Ok(());
            }
        }
        let first = self.state.first_polls.remove(name).filter(|_| !self.gets_snapshot(table));
        let watermark = first.map_or(safe, |first| safe.min(Some(first.bound)));
        let ids = feed.tables.transaction_ids(table).await?;
        let late_search = ids.map(|ids| self.begin_late_search(&ids, watermark));
        let mut highest_id = None;
        if feed.settings.changes == Changes::Id && watermark.is_some() {
            highest_id = self.highest_stamp(table, None, watermark).await?;
        }
        let poll = Some(PollState { watermark, highest_id, late_search, ..PollState::default() });
        self.start_table(table, TableState { poll, ..TableState::default() }, step).await
    }
}

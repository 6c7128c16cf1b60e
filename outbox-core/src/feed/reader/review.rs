//! Starts the tables that are new, and those of which an operator wants another snapshot.

use std::time::Duration;

use tokio::time::Instant;

use super::{Reader, Step};
use crate::{
    feed::{
        Snapshot, requests,
        state::{SnapshotState, TableState},
    },
    model::Fault,
};

/// This often the reader looks for requests, and at the layout of one more table.
const REVIEW_INTERVAL: Duration = Duration::from_secs(2);

impl Reader {
    /// Takes up operators' requests, and looks at one table's layout in case no row of it changes.
    pub(super) async fn review(&mut self) -> Result<Step, Fault> {
        let (feed, mut step) = (self.feed.clone(), Step::default());
        let earlier =
            std::mem::replace(&mut self.requests, requests::read(&*feed.progress).await?.1);
        self.watch(&mut step).await?;
        let has_new_requests = earlier != self.requests;
        if self.journals.is_some() {
            self.review_at = Instant::now() + REVIEW_INTERVAL;
            let must_be_marked =
                step.must_be_marked | self.review_journals(has_new_requests).await?.must_be_marked;
            return Ok(Step { must_be_marked, ..step });
        } else if (0..self.shapers.len()).any(|table| has_new_requests && self.has_request(table)) {
            feed.tables.describe_all().await?;
        }
        for (number, table) in feed.settings.tables.iter().enumerate() {
            match self.state.tables.get(&table.name) {
                None if !self.is_polled() => {
                    self.start_table(number, TableState::default(), &mut step).await?
                }
                Some(_) if self.has_request(number) => {
                    let old = self.state.tables.remove(&table.name).unwrap_or_default();
                    // A table whose ids have gone back needs a new watermark, which a poll gives it.
                    if old.poll.as_ref().is_some_and(|it| it.has_lost_ids) {
                        feed.check_before_restart(
                            number,
                            &*feed.tables.describe(number, false).await?,
                            &old.layout,
                        )
                        .await?;
                    } else {
                        self.start_table(number, old, &mut step).await?;
                    }
                }
                _ => {}
            }
        }
        // A table that can't be read must not keep another's request from being stored.
        if !step.must_be_marked {
            for table in 0..feed.settings.tables.len() {
                self.layout(table).await?;
            }
            self.check_layout(self.reviews % feed.settings.tables.len()).await?;
            (self.reviews, self.review_at) = (self.reviews + 1, Instant::now() + REVIEW_INTERVAL);
        }
        Ok(step)
    }

    /// Whether the table gets a snapshot if it starts now.
    pub(super) fn gets_snapshot(&self, table: usize) -> bool {
        let settings = &self.feed.settings;
        settings.snapshot == Snapshot::Initial
            || self.requests.contains_key(&settings.tables[table].name)
    }

    /// Gives a table a new generation, and the snapshot that is configured or asked for. That is
    /// stored before any row is read, so that a repeated row keeps its event id.
    pub(super) async fn start_table(
        &mut self,
        table: usize,
        mut old: TableState,
        step: &mut Step,
    ) -> Result<(), Fault> {
        let (feed, layout) = (&self.feed, self.feed.tables.describe(table, false).await?);
        let name = &feed.settings.tables[table].name;
        feed.check_rules().await?;
        feed.check_before_restart(table, &layout, &old.layout).await?;
        let settings = feed.settings_of(table, &layout);
        let layout = feed.accept_layout(table, layout, None).await?;
        // The key may have changed, and a place in the old order would then mean nothing.
        if let Some(window) = old.poll.as_mut().and_then(|poll| poll.window.as_mut()) {
            window.after.take_if(|_| layout != old.layout);
        }
        old.journal.iter_mut().for_each(|journal| journal.layout = layout.clone());
        let request = self.requests.get(name).cloned();
        let snapshot = SnapshotState {
            sends_tombstones: request.is_some(),
            polled_from: old.poll.as_ref().and_then(|poll| poll.watermark),
            ..SnapshotState::default()
        };
        let state = TableState {
            settings,
            layout,
            generation: fastrand::u32(..),
            snapshot: self.gets_snapshot(table).then_some(snapshot),
            request,
            poll: old.poll,
            journal: old.journal,
        };
        self.state.tables.insert(name.clone(), state);
        self.copier.stale_keys.take_if(|(it, _)| *it == table);
        (self.shapers[table], step.must_be_marked) = (None, true);
        Ok(())
    }

    /// Whether an operator has asked for a snapshot that has not begun.
    pub(super) fn has_request(&self, table: usize) -> bool {
        let name = &self.feed.settings.tables[table].name;
        self.state
            .tables
            .get(name)
            .is_some_and(|it| requests::is_new(&self.requests, name, it.request.as_ref()))
    }
}

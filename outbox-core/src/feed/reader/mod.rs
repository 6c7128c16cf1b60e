//! One pass through a feed of tables. Each read does one thing: it takes up requests, polls, follows
//! a journal, or reads a page of changes or of a snapshot.
//!
//! A page is read only after the one before it, and shows its rows as they are committed then. So a
//! copied row never overwrites a newer change, however the two kinds of page alternate.

mod first_watermark;
mod journal;
mod late_rows;
mod lost_ids;
mod pages;
mod polling;
mod rest;
mod review;
mod snapshot;
mod watch;

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use tokio::time::Instant;

use super::{
    Changes, TableFeed,
    event_ids::IdKey,
    records::{Change, Operation, Origin, Shaper},
    requests::Requests,
    state::{State, TableState},
};
use crate::{
    model::{Cursor, Fault, Record, TableLayout},
    ports::{Chunk, FeedProgress, FeedReader, Limits, Next, Row},
};

use journal::Journaled;
use polling::Poller;
use snapshot::Copier;

pub(super) struct Reader {
    feed: Arc<TableFeed>,
    state: State,
    is_repeating: bool,
    poller: Poller,
    copier: Copier,
    journals: Option<Journaled>,
    id_key: IdKey,
    rewinds: u32,
    /// Each table's shaper, once its layout has been checked.
    shapers: Vec<Option<Shaper>>,
    requests: Requests,
    /// By topic, when it was last looked at before a send, and when with its table.
    watched_at: HashMap<Arc<str>, (Instant, Instant)>,
    review_at: Instant,
    reviews: usize,
    /// The table whose changes were read last, so that the tables take turns.
    last_changed: usize,
    snapshot_goes_next: bool,
}

/// What one read gives.
#[derive(Default)]
struct Step {
    records: Vec<Record>,
    /// Whether nothing more may be read until this step is stored.
    must_be_marked: bool,
}

#[async_trait]
impl FeedReader for Reader {
    async fn read(&mut self, limits: Limits) -> Result<Chunk, Fault> {
        // What this read changes is not stored yet.
        let (shown, is_starting) = (self.snapshot_progress(), self.lacks_a_start());
        let (mut records, next) = match self.step(limits).await? {
            Some(Step { records, must_be_marked: true }) => (records, Next::AfterMark),
            Some(Step { records, .. }) => (records, Next::Now),
            None => (Vec::new(), self.idle()),
        };
        self.pin_partitions(&mut records).await?;
        // A snapshot shows as complete only after its last rows are acknowledged.
        let snapshot = self.snapshot_progress().or(shown);
        let (lag, journal) = self.journals.as_ref().and_then(Journaled::progress).unzip();
        let progress = FeedProgress {
            snapshot,
            lag: lag.or(self.poller.lag()),
            journal,
            hold: self.poller.hold(),
            is_starting,
        };
        self.forget_closed_id_gap();
        self.journals.iter().for_each(|it| it.store_in(&mut self.state));
        Ok(Chunk { records, state: serde_json::json!(self.state), next, progress })
    }
}

impl Reader {
    pub async fn new(feed: Arc<TableFeed>, cursor: &Cursor) -> Result<Self, Fault> {
        let (mut state, count) = (State::of(cursor)?, feed.settings.tables.len());
        let mut tables = std::mem::take(&mut state.tables);
        let mut first_polls = std::mem::take(&mut state.first_polls);
        feed.tables.describe_all().await?;
        for (number, table) in feed.settings.tables.iter().enumerate() {
            let settings = feed.settings_of(number, &*feed.tables.describe(number, false).await?);
            state
                .tables
                .extend(tables.remove_entry(&table.name).filter(|(_, it)| it.settings == settings));
            let first = first_polls.remove_entry(&table.name);
            state.first_polls.extend(first.filter(|(_, it)| it.settings == settings));
        }
        state.gap.take_if(|_| state.tables.is_empty());
        feed.check_rules().await?;
        let journals = match &feed.journals {
            Some(port) => Some(Journaled::new(port.clone(), &mut state).await?),
            None => None,
        };
        Ok(Self {
            state,
            journals,
            is_repeating: cursor.is_repeating,
            poller: Poller::new(count),
            copier: Copier::new(),
            id_key: IdKey::new(&cursor.secret),
            rewinds: cursor.rewinds,
            shapers: (0..count).map(|_| None).collect(),
            requests: Requests::new(),
            watched_at: HashMap::new(),
            review_at: Instant::now(),
            reviews: 0,
            last_changed: 0,
            snapshot_goes_next: false,
            feed,
        })
    }

    /// Gives nothing if nothing is due.
    async fn step(&mut self, limits: Limits) -> Result<Option<Step>, Fault> {
        let (now, count) = (Instant::now(), self.feed.settings.tables.len());
        if let Some(table) = self.copier.table_read_ahead() {
            return self.continue_snapshot(table, limits).await.map(Some);
        } else if self.journals.as_ref().is_some_and(Journaled::is_clearing) {
            return self.follow_journals(limits).await.map(Some);
        } else if now >= self.review_at {
            return self.review().await.map(Some);
        }
        let snapshot =
            self.snapshot_table().filter(|_| self.copy_due_at().is_some_and(|at| at <= now));
        // Between the wait for earlier records and the start of the scan, nothing may be published.
        let starts_scan = self.copier.stale_keys.as_ref().is_some_and(|(_, it)| !it.has_begun());
        if let Some((table, _)) = self.copier.stale_keys.as_ref().filter(|_| starts_scan) {
            return self.continue_snapshot(*table, limits).await.map(Some);
        }
        let has_window = |table: &usize| {
            self.table_state(*table)
                .and_then(|it| it.poll.as_ref())
                .is_some_and(|it| it.window.is_some())
        };
        let changed = (1..=count).map(|step| (self.last_changed + step) % count).find(has_window);
        let is_poll_due = self.changes_due_at().is_some_and(|at| at <= Instant::now());
        if let Some(table) =
            snapshot.filter(|_| self.snapshot_goes_next || changed.is_none() && !is_poll_due)
        {
            self.snapshot_goes_next = false;
            return self.continue_snapshot(table, limits).await.map(Some);
        }
        self.snapshot_goes_next = true;
        match changed {
            _ if is_poll_due && self.journals.is_some() => {
                self.follow_journals(limits).await.map(Some)
            }
            _ if is_poll_due => self.poll().await.map(Some),
            Some(table) => {
                self.last_changed = table;
                self.read_window(table, limits).await.map(Some)
            }
            None => Ok(None),
        }
    }

    /// Whether a table that gets no snapshot has yet to note from where its rows count as changes.
    fn lacks_a_start(&self) -> bool {
        self.feed.settings.tables.iter().enumerate().any(|(number, table)| {
            !self.state.tables.contains_key(&table.name)
                && !self.state.first_polls.contains_key(&table.name)
                && !self.gets_snapshot(number)
        })
    }

    /// Whether the next step would be the snapshot's in any case.
    fn has_only_copying(&self) -> bool {
        let has_window = self
            .state
            .tables
            .values()
            .filter_map(|it| it.poll.as_ref())
            .any(|it| it.window.is_some());
        !has_window
            && self
                .changes_due_at()
                .into_iter()
                .chain([self.review_at])
                .all(|at| at > Instant::now())
    }

    fn copy_due_at(&self) -> Option<Instant> {
        (!self.journals.as_ref().is_some_and(Journaled::holds_snapshots))
            .then_some(self.copier.due_at)
    }

    fn changes_due_at(&self) -> Option<Instant> {
        self.journals
            .as_ref()
            .map_or(self.is_polled().then_some(self.poller.due_at), Journaled::due_at)
    }

    fn idle(&self) -> Next {
        let is_copying = self.snapshot_table().is_some();
        let due = [self.changes_due_at(), self.copy_due_at().filter(|_| is_copying)];
        let pause = due.into_iter().flatten().fold(self.review_at, Instant::min) - Instant::now();
        let is_waiting = |table| self.has_request(table) || self.table_state(table).is_none();
        let is_behind = match &self.journals {
            Some(journals) => {
                !journals.has_reached_goals() || (0..self.shapers.len()).any(is_waiting)
            }
            None => self.is_polled() && !self.has_polled_the_backlog(),
        };
        if is_copying || is_behind {
            return Next::Pause(pause);
        }
        Next::CaughtUp(pause)
    }

    async fn records_of(
        &mut self,
        table: usize,
        operation: Operation,
        rows: Vec<Row>,
    ) -> Result<Vec<Record>, Fault> {
        let copied = self
            .table_state(table)
            .and_then(|it| it.snapshot.as_ref())
            .map_or(0, |it| it.copied_rows);
        // A row that is polled again after a rewind gets a new id. A consumer that drops repeats
        // would otherwise keep the older row that came late.
        let version = if operation == Operation::Snapshot { 0 } else { self.rewinds };
        let shaper = self.shaper(table)?;
        let mut records = Vec::with_capacity(rows.len());
        for (number, Row { json, record_number, stamp }) in (copied + 1..).zip(rows) {
            let (stamp, mut digits) =
                (stamp.map(|(_, text)| text).unwrap_or_default(), itoa::Buffer::new());
            let position = match operation {
                Operation::Snapshot => digits.format(number),
                _ => shaper.shown_stamp(&stamp),
            };
            let id = shaper.id_key.digest(&(version, operation, &json, record_number, &stamp));
            let change = Change {
                operation,
                before: None,
                after: Some(json),
                record_number,
                origin: Origin { position, id, time: None },
            };
            shaper.add_records(change, &mut records)?;
        }
        shaper.frame(&mut records).await?;
        self.note_published(table, &records).map(|()| records)
    }

    /// Keeps a search for stale keys from deleting these.
    fn note_published(&mut self, table: usize, records: &[Record]) -> Result<(), Fault> {
        let search = self.copier.stale_keys.as_mut().filter(|(it, _)| *it == table);
        search.map_or(Ok(()), |(_, search)| {
            records.iter().try_for_each(|it| search.note_published(it.ordering_key()))
        })
    }

    async fn tombstones_of(
        &mut self,
        table: usize,
        keys: Vec<String>,
    ) -> Result<Vec<Record>, Fault> {
        self.layout(table).await?;
        let (shaper, mut records) = (self.shaper(table)?, Vec::new());
        let origin = Origin { position: "0", id: 0, time: None };
        keys.iter().try_for_each(|key| shaper.add_stale_key(key, origin, true, &mut records))?;
        shaper.frame(&mut records).await?;
        Ok(records)
    }

    /// Identifies one version of a row.
    fn row_digest(&self) -> impl Fn(&Row) -> u64 + use<> {
        let key = self.id_key;
        move |row| key.digest(&(&row.json, row.record_number, &row.stamp)) as u64
    }

    fn table_state(&self, table: usize) -> Option<&TableState> {
        self.state.tables.get(&self.feed.settings.tables[table].name)
    }

    fn table_state_mut(&mut self, table: usize) -> Option<&mut TableState> {
        self.state.tables.get_mut(&self.feed.settings.tables[table].name)
    }

    fn shaper(&mut self, table: usize) -> Result<&mut Shaper, Fault> {
        self.shapers[table].as_mut().ok_or_else(Cursor::unreadable)
    }

    fn is_polled(&self) -> bool {
        matches!(self.feed.settings.changes, Changes::Timestamp | Changes::Id)
    }
}

impl TableFeed {
    /// The settings without which a table's stored state means nothing.
    fn settings_of(&self, table: usize, layout: &TableLayout) -> String {
        let (topic, changes) = (&self.settings.tables[table].topic, self.settings.changes);
        serde_json::json!((topic, changes, &layout.polled_column, layout.has_zoned_stamps))
            .to_string()
    }
}

//! Finds changed rows by their timestamp or id, without passing a transaction that is still open.
//!
//! A poll notes each table's highest stamp, and then which transactions are open. Once those have
//! all ended, no row can appear below that stamp any more, and the rows up to it are read.

use std::{collections::BTreeSet, time::Duration};

use tokio::time::{Instant, sleep};

use super::{Reader, Step, late_rows::LateRows, rest::Rest};
use crate::{
    feed::{
        Changes, TableFeed,
        horizon::{MARGIN, Setback, StampClock},
        records::Operation,
        state::{PollState, Window},
    },
    model::{Fault, Scope},
    ports::{Age, Clock, Limits, OpenTransaction, PageEnd, Row, Stamp},
};

/// Rows that have waited this long for a transaction show in the status.
const HOLD_NOTICE: Duration = Duration::from_secs(30);
/// A new reader polls this often for its first seconds, since it waits for the clock to tick.
const QUICK_POLL: Duration = Duration::from_millis(200);
pub(super) const QUICK_START: Duration = Duration::from_secs(4);
/// Slow polls are followed by a pause this many times as long.
const REST_FACTOR: u32 = 3;
/// The most digests in a cursor. Further rows are sent by both the snapshot and the poll.
const MAX_COPIED: usize = 5_000;
const DAY: i64 = 86_400;

/// What a reader remembers between polls.
pub(super) struct Poller {
    pub due_at: Instant,
    pub late_rows: LateRows,
    pub began_at: Instant,
    rest: Rest,
    clock_read_at: Option<Instant>,
    waiting: Option<WaitingBounds>,
    /// For each table, the bound that passes the rows which were there at the first poll.
    targets: Option<Vec<Option<Stamp>>>,
    /// For each table, the start of a poll that saw the oldest of its unread rows.
    unread_since: Vec<Option<Instant>>,
    hold: Option<Fault>,
}

/// Bounds that become safe once these transactions have ended.
struct WaitingBounds {
    bounds: Vec<Option<Stamp>>,
    transactions: BTreeSet<String>,
    since: Instant,
    /// Whether it has waited for transactions that may be its own under other ids.
    has_followed_ids: bool,
}

/// One table, as a poll has seen it.
pub(super) struct Seen {
    highest: Stamp,
    /// A table that is polled by id has none.
    clock: Option<(StampClock, Duration)>,
}

impl Poller {
    pub fn new(tables: usize) -> Self {
        let (now, unread_since) = (Instant::now(), vec![None; tables]);
        let (clock_read_at, waiting, targets, hold) = Default::default();
        Self {
            due_at: now,
            late_rows: LateRows::new(tables, now),
            began_at: now,
            rest: Rest::new(REST_FACTOR),
            clock_read_at,
            waiting,
            targets,
            unread_since,
            hold,
        }
    }

    pub fn lag(&self) -> Option<Duration> {
        let oldest = self.unread_since.iter().flatten().min();
        self.targets.as_ref().map(|_| oldest.map_or(Duration::ZERO, Instant::elapsed))
    }

    pub fn hold(&self) -> Option<Fault> {
        self.hold.clone()
    }

    /// Earlier polls' bounds would undo a watermark that has gone back.
    pub fn forget_bounds(&mut self) {
        (self.waiting, self.targets) = (None, None);
    }

    /// An earlier poll's bound must not pass ids that have since become free.
    pub fn limit_bounds(&mut self, table: usize, limit: Option<Stamp>) {
        let waiting = self.waiting.iter_mut().map(|it| &mut it.bounds);
        waiting.chain(&mut self.targets).for_each(|it| it[table] = it[table].min(limit));
    }

    /// Gives the bounds of an earlier poll once they are safe, and otherwise keeps these for later.
    fn release(
        &mut self,
        bounds: Vec<Option<Stamp>>,
        open: &[OpenTransaction],
        fixed_lag: Option<Duration>,
    ) -> Option<Vec<Option<Stamp>>> {
        if open.is_empty() && fixed_lag.is_none() {
            self.waiting = None;
            return Some(bounds);
        }
        let released = self.waiting.take_if(|waiting| {
            waiting.transactions.retain(|id| open.iter().any(|it| it.id == *id));
            if waiting.transactions.is_empty()
                && !std::mem::replace(&mut waiting.has_followed_ids, true)
            {
                let renamed = open.iter().filter(|it| it.age == Age::Unknown);
                waiting.transactions.extend(renamed.map(|it| it.id.clone()));
            }
            waiting.transactions.is_empty()
                && fixed_lag.is_none_or(|it| waiting.since.elapsed() >= it)
        });
        self.waiting.get_or_insert_with(|| WaitingBounds {
            bounds,
            transactions: open.iter().map(|it| it.id.clone()).collect(),
            since: Instant::now(),
            has_followed_ids: false,
        });
        released.map(|waiting| waiting.bounds)
    }

    fn note_hold(&mut self, open: &[OpenTransaction]) {
        let is_long = |waiting: &&WaitingBounds| {
            waiting.since.elapsed() >= HOLD_NOTICE && self.lag() >= Some(HOLD_NOTICE)
        };
        let waiting = self.waiting.as_ref().filter(is_long);
        let holder =
            waiting.and_then(|it| open.iter().find(|open| it.transactions.contains(&open.id)));
        self.hold = holder.map(|OpenTransaction { name, .. }| {
            let cause = format!(
                "changed rows wait, because {name} has a transaction open that may add earlier ones"
            );
            Fault::new(Scope::Row, cause, "have it commit or roll back; nothing is lost meanwhile")
        });
    }
}

impl Seen {
    /// The bound below which every stamp was taken more than `age` ago. An id does not show its age.
    fn bound(&self, age: Duration) -> Option<Stamp> {
        self.clock.as_ref().map(|(clock, slack)| clock.bound(self.highest, *slack, age))
    }

    /// The bound that is safe once the transactions which are open now have ended.
    pub fn newest_bound(&self) -> Stamp {
        self.bound(Duration::ZERO).unwrap_or(self.highest.saturating_add(1))
    }

    /// The bound that passes only rows which are there now. A writer that is at work can still share
    /// the highest timestamp.
    pub fn bound_of_old_rows(&self) -> Stamp {
        self.bound(Duration::ZERO).map_or(self.newest_bound(), |it| it.min(self.highest))
    }

    fn target(&self) -> Stamp {
        let by_clock = self.clock.as_ref().map(|(clock, slack)| clock.target(self.highest, *slack));
        by_clock.unwrap_or(self.highest.saturating_add(1))
    }
}

impl Reader {
    /// Looks at every table, starts those that are new, and opens a window where rows are safe.
    pub(super) async fn poll(&mut self) -> Result<Step, Fault> {
        let (feed, began_at) = (self.feed.clone(), Instant::now());
        let (settings, mut step) = (&feed.settings, Step::default());
        let clock = match settings.changes {
            Changes::Timestamp => Some(self.read_clock(&mut step).await?),
            _ => None,
        };
        let mut seen = Vec::new();
        for table in 0..settings.tables.len() {
            seen.push(self.look_at(table, clock.as_ref(), began_at, &mut step).await?);
        }
        // A stopped feed still looks at its tables, so that a further gap is not accepted unseen.
        if self.state.gap.is_some() {
            return if step.must_be_marked { Ok(step) } else { self.pass_id_gap() };
        }
        let mut polls = self.state.tables.values().filter_map(|table| table.poll.as_ref());
        let has_news = seen.iter().any(Option::is_some) || polls.any(|it| it.left_ahead.is_some());
        let took = began_at.elapsed();
        if has_news && clock.is_none() {
            sleep(MARGIN).await;
        }
        let (listed_at, mut open) = (Instant::now(), Vec::new());
        if has_news && settings.fixed_lag.is_none() {
            open = feed.tables.open_transactions().await?;
        }
        let took = took + listed_at.elapsed();
        let bounds = seen.iter().map(|it| it.as_ref().map(Seen::newest_bound)).collect();
        let released = self.poller.release(bounds, &open, settings.fixed_lag).unwrap_or_default();
        let targets = seen.iter().map(|it| it.as_ref().map(Seen::target));
        self.poller.targets.get_or_insert_with(|| targets.collect());
        for (table, seen) in seen.iter().enumerate() {
            let is_new = self.table_state(table).is_none();
            let age = settings.fixed_lag.or_else(|| oldest_age(&open, is_new));
            let age = age.map(|age| self.by_the_clock(age));
            let by_age = seen
                .as_ref()
                .zip(age)
                .and_then(|(seen, age)| seen.bound(age.max(Duration::from_millis(1))));
            let safe = by_age.max(released.get(table).copied().flatten());
            if is_new {
                self.start_polling(table, seen.as_ref(), safe, &mut step).await?;
            } else if let Some(poll) = self.poll_state(table)
                && poll.window.is_none()
                && poll.left_ahead.is_some()
                && !released.is_empty()
            {
                poll.window = poll.left_ahead.take();
            } else {
                self.advance(table, safe).await?;
            }
            let poll = self.poll_state(table);
            let (is_reading, watermark) =
                poll.map_or((false, None), |it| (it.window.is_some(), it.watermark));
            let is_behind =
                is_reading || seen.as_ref().map(|it| it.highest) >= watermark.or(Some(Stamp::MIN));
            let since = &mut self.poller.unread_since[table];
            *since = is_behind.then(|| since.unwrap_or(began_at));
        }
        self.poller.note_hold(&open);
        let is_quick =
            self.poller.began_at.elapsed() < QUICK_START && !self.has_polled_the_backlog();
        let pause =
            if is_quick { QUICK_POLL.min(settings.poll_interval) } else { settings.poll_interval };
        self.poller.due_at = Instant::now() + pause.max(self.poller.rest.after(took));
        Ok(step)
    }

    /// Opens a table's next window, unless one is still being read.
    async fn advance(&mut self, table: usize, safe: Option<Stamp>) -> Result<(), Fault> {
        let has_search = self.poller.late_rows.has_work(table);
        let is_due =
            |it: &mut PollState| it.window.is_none() && (has_search || safe > it.watermark);
        if !self.poll_state(table).is_some_and(is_due) {
            return Ok(());
        }
        match self.feed.tables.transaction_ids(table).await? {
            Some(ids) => self.advance_with_ids(table, safe, &ids).await?,
            None => self.poll_state(table).into_iter().for_each(|poll| poll.advance(safe)),
        }
        Ok(())
    }

    /// Whether every row that was there at the first poll has been read.
    pub(super) fn has_polled_the_backlog(&self) -> bool {
        self.poller.targets.is_some()
            && (0..self.feed.settings.tables.len()).all(|table| {
                let poll = self.table_state(table).and_then(|it| it.poll.as_ref());
                poll.is_some_and(|it| {
                    !it.has_lost_ids
                        && it.window.is_none()
                        && it.left_ahead.is_none()
                        && it.watermark >= self.target(table)
                })
            })
    }

    /// Reads the next page of a table's window.
    pub(super) async fn read_window(
        &mut self,
        table: usize,
        limits: Limits,
    ) -> Result<Step, Fault> {
        let Some(window) = self.poll_state(table).and_then(|it| it.window.take()) else {
            return Ok(Step::default());
        };
        let query = window.query(table, limits);
        let page = self.read_pages(table, vec![query], None).await?.remove(0);
        let is_by_id = self.feed.settings.changes == Changes::Id;
        let operation = if is_by_id { Operation::Insert } else { Operation::Update };
        let (mut rows, digest) = (page.rows, self.row_digest());
        let Some(poll) = self.poll_state(table) else { return Ok(Step::default()) };
        if is_by_id {
            poll.highest_id = poll.highest_id.max(rows.last().and_then(stamp_of));
        }
        if !poll.copied.is_empty() {
            let copied = BTreeSet::from_iter(poll.copied.iter().copied());
            rows.retain(|row| !copied.contains(&digest(row)));
        }
        if let PageEnd::More(place) = page.end {
            poll.window = Some(Window { after: Some(place), ..window });
        } else {
            poll.window = poll.late_search.as_mut().and_then(|it| it.found.pop());
            if poll.watermark > poll.copied_through {
                (poll.copied, poll.copied_through) = (Vec::new(), None);
            }
            self.poller.unread_since[table] = None;
        }
        Ok(Step { records: self.records_of(table, operation, rows).await?, must_be_marked: false })
    }

    /// Keeps the poll from sending rows again that a snapshot has read ahead of the watermark.
    pub(super) fn note_copied(&mut self, table: usize, rows: &mut Vec<Row>) {
        let (digest, is_by_id) = (self.row_digest(), self.feed.settings.changes == Changes::Id);
        let polls = self.state.tables.values().filter_map(|table| table.poll.as_ref());
        let mut room = MAX_COPIED.saturating_sub(polls.map(|poll| poll.copied.len()).sum());
        // After a rewind the poll must send them, since only its event ids are new.
        if self.is_repeating {
            room = 0;
        }
        let tomorrow = self.state.clock.as_ref().map(|clock| clock.utc_millis / 1_000 + DAY);
        let polled_from = self.table_state(table).and_then(|it| it.snapshot.as_ref()?.polled_from);
        let Some(poll) = self.poll_state(table) else { return };
        let watermark = poll.watermark;
        if is_by_id {
            // Such rows never change, so those that the poll has sent or will send are left to it.
            let end = polled_from.map_or(watermark, |from| watermark.min(Some(from)));
            rows.retain(|row| stamp_of(row).is_none_or(|id| Some(id) < end));
            poll.highest_id = poll.highest_id.max(rows.iter().filter_map(stamp_of).max());
        }
        let unread = poll.window.as_ref().map_or(watermark, |window| window.from.min(watermark));
        let is_ahead = |row: &&Row| {
            stamp_of(row)
                .is_some_and(|it| Some(it) >= unread && tomorrow.is_none_or(|end| it < end))
        };
        for row in rows.iter().filter(is_ahead).take(room) {
            poll.copied.push(digest(row));
            poll.copied_through = poll.copied_through.max(stamp_of(row));
        }
    }

    /// Reads the clock, and moves the watermarks back if the clock has gone back.
    async fn read_clock(&mut self, step: &mut Step) -> Result<Clock, Fault> {
        let elapsed = self.poller.clock_read_at.map(|at| at.elapsed());
        let clock = self.feed.tables.clock().await?;
        self.poller.clock_read_at = Some(Instant::now());
        let Some(earlier) = self.state.clock.replace(clock.clone()) else { return Ok(clock) };
        let gains = earlier.offsets.iter().zip(&clock.offsets).map(|(old, new)| new - old);
        if let Some(seconds @ 1..) = gains.max() {
            self.state.put_forward = Some((clock.utc_millis, seconds.unsigned_abs()));
        }
        for table in 0..self.feed.settings.tables.len() {
            let is_zoned = self.layout(table).await?.has_zoned_stamps;
            let [earlier, now] = [&earlier, &clock].map(|it| StampClock::new(it, is_zoned));
            if let Some(setback) = now.setback_since(&earlier, elapsed) {
                self.rewind_watermark(table, &setback, &now);
                self.poller.late_rows.steps[table] = None;
                self.poller.forget_bounds();
                step.must_be_marked = true;
            }
        }
        Ok(clock)
    }

    /// An age that reaches back to before the clock was put forward is that much greater in stamps.
    fn by_the_clock(&self, age: Duration) -> Duration {
        let began =
            self.state.clock.as_ref().map(|it| it.utc_millis - (age + MARGIN).as_millis() as i64);
        let jump = self.state.put_forward.filter(|(at, _)| began < Some(*at));
        age + Duration::from_secs(jump.map_or(0, |(_, seconds)| seconds))
    }

    /// Unread rows from before the setback are now in the future. They are read as soon as their
    /// transactions have ended, and not only when the clock comes by again.
    fn rewind_watermark(&mut self, table: usize, setback: &Setback, clock: &StampClock) {
        let (feed, future) = (self.feed.clone(), clock.future(Duration::ZERO));
        let Some(poll) = self.poll_state(table) else { return };
        let (seconds, name) = (setback.seconds(), &feed.settings.tables[table].name);
        tracing::info!(
            feed = feed.name,
            table = name,
            "the database's clock has gone back by {seconds} s"
        );
        let (from, until) = (poll.watermark.max(Some(setback.lowest)), future + seconds);
        let left = poll.left_ahead.get_or_insert(Window::new(from, until));
        (left.from, left.until) = (left.from.min(from), left.until.max(until));
        poll.watermark = poll.watermark.map(|it| setback.rewind(it));
    }

    /// Gives nothing if the table has no row at or beyond its watermark.
    async fn look_at(
        &mut self,
        table: usize,
        clock: Option<&Clock>,
        clock_asked_at: Instant,
        step: &mut Step,
    ) -> Result<Option<Seen>, Fault> {
        let is_zoned = self.layout(table).await?.has_zoned_stamps;
        let watermark = self.poll_state(table).and_then(|poll| poll.watermark);
        let Some(clock) = clock.map(|clock| StampClock::new(clock, is_zoned)) else {
            let highest = self.highest_stamp(table, None, None).await?;
            self.check_ids(table, highest, step).await?;
            return Ok(highest
                .filter(|_| highest >= watermark)
                .map(|highest| Seen { highest, clock: None }));
        };
        let slack = clock_asked_at.elapsed();
        let highest = self.highest_stamp(table, watermark, Some(clock.future(slack))).await?;
        // The query itself can take long, and see a stamp from its end.
        Ok(highest.map(|highest| Seen { highest, clock: Some((clock, clock_asked_at.elapsed())) }))
    }

    pub(super) async fn highest_stamp(
        &mut self,
        table: usize,
        from: Option<Stamp>,
        until: Option<Stamp>,
    ) -> Result<Option<Stamp>, Fault> {
        let highest = self.feed.tables.highest_stamp(table, from, until).await;
        self.explain_by_layout(table, highest).await
    }

    pub(super) fn target(&self, table: usize) -> Option<Stamp> {
        self.poller.targets.as_ref().and_then(|targets| targets[table])
    }

    pub(super) fn poll_state(&mut self, table: usize) -> Option<&mut PollState> {
        self.table_state_mut(table)?.poll.as_mut()
    }
}

impl TableFeed {
    /// Whether a window has any committed row.
    pub(super) async fn has_rows_in(&self, table: usize, window: &Window) -> Result<bool, Fault> {
        let page = self.tables.read(&window.query(table, Limits { rows: 1, bytes: 1 })).await?;
        Ok(!page.rows.is_empty() || !matches!(page.end, PageEnd::Last))
    }
}

/// The age of the oldest transaction, if every one shows an age that can be relied on.
fn oldest_age(open: &[OpenTransaction], takes_reports: bool) -> Option<Duration> {
    open.iter().try_fold(Duration::ZERO, |oldest, transaction| match transaction.age {
        Age::Exact(age) => Some(oldest.max(age)),
        Age::Reported(age) if takes_reports => Some(oldest.max(age)),
        Age::Reported(_) | Age::Unknown => None,
    })
}

fn stamp_of(row: &Row) -> Option<Stamp> {
    row.stamp.as_ref().map(|(stamp, _)| *stamp)
}

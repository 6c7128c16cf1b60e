//! What a feed of tables keeps in its cursor. Released relays have stored these forms.

use std::{collections::BTreeMap, ops::Range};

use serde::{Deserialize, Serialize};

use super::journal::{Sequence, StreamState};
use crate::{
    model::{Cursor, Fault},
    ports::{
        CURSOR, Clock, JournalSource, Limits, Place, Progress, RowQuery, RowSpan, Stamp,
        TopicDescription,
    },
};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct State {
    /// By each table's configured name. A table gets its entry once its changes can be followed.
    pub tables: BTreeMap<String, TableState>,
    /// By name, the polled tables that wait for that entry and will get no snapshot.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub first_polls: BTreeMap<String, FirstPoll>,
    /// The database's clock at the last poll, which shows when it goes back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock: Option<Clock>,
    /// When that clock was last seen to be put forward, in milliseconds, and by how many seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub put_forward: Option<(i64, u64)>,
    /// By the name of each table's topic.
    #[serde(default)]
    pub watched: BTreeMap<String, Watched>,
    /// By each journal's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub journals: BTreeMap<String, StreamState>,
    /// The gap at which the feed has stopped, in the words that an operator can accept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gap: Option<String>,
    /// The rows of the tables that are copied already, while others are still to come.
    pub copied_rows: u64,
}

/// Where the first poll found a table.
#[derive(Serialize, Deserialize)]
pub(super) struct FirstPoll {
    /// As in the table's state. Under other settings the bound means nothing.
    pub settings: String,
    /// The rows from this stamp on count as changes.
    pub bound: Stamp,
}

/// What shows that a topic or a table was replaced by another of the same name.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Watched {
    /// The topic as the feed first met it.
    pub topic: Option<TopicDescription>,
    pub storage: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct TableState {
    /// The topic, and how changes are found. Under other settings the table starts afresh.
    pub settings: String,
    /// The name under which the layout that consumers know is stored.
    pub layout: String,
    /// Each snapshot has a new one. It starts the event id of every record from then on.
    pub generation: u32,
    /// The last of the operators' requests for a snapshot that was taken up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<SnapshotState>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub poll: Option<PollState>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub journal: Option<JournalState>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct JournalState {
    pub source: JournalSource,
    /// What was committed up to here is left to the snapshot.
    pub since: Sequence,
    /// The name under which the record format is stored, and the entry from which it is known to hold.
    pub format: Option<(String, Sequence)>,
    /// The layout of the last row from the journal. A snapshot can be ahead of it.
    pub layout: String,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct SnapshotState {
    /// The ranges that have rows left. There is no list until the snapshot is planned.
    pub ranges: Option<Vec<KeyRange>>,
    pub copied_rows: u64,
    pub estimated_rows: u64,
    /// Whether it ends with tombstones for the keys that it did not meet.
    pub sends_tombstones: bool,
    /// The poll's watermark when this snapshot began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub polled_from: Option<Stamp>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct KeyRange {
    pub after: Option<Place>,
    pub through: Option<Place>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct PollState {
    /// Every row with a lower stamp has been read, or lies in the window.
    pub watermark: Option<Stamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    /// The stamps that were unread when the clock went back, and now lie in the future.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_ahead: Option<Window>,
    /// Digests of rows that a snapshot has sent and a poll has yet to meet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub copied: Vec<u64>,
    /// The highest stamp of those rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copied_through: Option<Stamp>,
    /// The highest id of a committed row that was published, or was there at the start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub highest_id: Option<Stamp>,
    /// Whether the table is part of the feed's gap, because new rows may have had ids below the watermark.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_lost_ids: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_search: Option<LateSearch>,
}

/// The search for rows that were stamped below the watermark.
#[derive(Serialize, Deserialize)]
pub(super) struct LateSearch {
    /// Every transaction with a lower id had ended when the watermark last moved.
    pub ended: i64,
    /// That id and the watermark, as the last full search left them.
    pub searched: (i64, Option<Stamp>),
    /// Rows that were found, and that are read after the open window.
    pub found: Vec<Window>,
}

/// The stamps whose rows are being read.
#[derive(Serialize, Deserialize)]
pub(super) struct Window {
    pub from: Option<Stamp>,
    pub until: Stamp,
    pub after: Option<Place>,
    /// If set, only the rows of these transactions are read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transactions: Option<Range<i64>>,
}

impl PollState {
    /// Opens the window up to a bound that is safe, if that is above the watermark.
    pub fn advance(&mut self, safe: Option<Stamp>) {
        if let Some(until) = safe.filter(|_| safe > self.watermark) {
            self.window = Some(Window::new(self.watermark.replace(until), until));
        }
    }
}

impl Window {
    pub fn new(from: Option<Stamp>, until: Stamp) -> Self {
        Self { from, until, after: None, transactions: None }
    }

    pub fn query(&self, table: usize, limits: Limits) -> RowQuery {
        let (from, until) = (self.from, self.until);
        let span = match self.transactions.clone() {
            Some(transactions) => RowSpan::Late { from, until, transactions },
            None => RowSpan::Stamps { from, until },
        };
        RowQuery { table, reader: 0, span, after: self.after.clone(), limits }
    }
}

impl State {
    /// The state that was marked last.
    pub async fn stored(progress: &dyn Progress) -> Result<Self, Fault> {
        match progress.get(CURSOR).await? {
            Some((_, text)) => Self::of(&Cursor::decode(&text)?),
            None => Ok(Self::default()),
        }
    }

    pub fn of(cursor: &Cursor) -> Result<Self, Fault> {
        let state =
            Option::<Self>::deserialize(&*cursor.state).map_err(|_| Cursor::unreadable())?;
        Ok(state.unwrap_or_default())
    }
}

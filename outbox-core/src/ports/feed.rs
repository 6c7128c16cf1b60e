//! A source that is followed with a cursor, and the place where that cursor is kept.

use std::time::Duration;

use async_trait::async_trait;
use data_encoding::HEXLOWER;
use serde_json::Value;

use super::Marked;
use crate::model::{BatchId, Cursor, Fault, JournalProgress, Record, SnapshotProgress};

/// A source of records that can be read again from any cursor that it has given.
#[async_trait]
pub trait Feed: Send + Sync + 'static {
    /// Checks the source before anything is published. A fault of setup or configuration ends the
    /// relay, and after any other the call is repeated.
    async fn open(&self) -> Result<(), Fault>;

    /// The topics that its records go to.
    fn topics(&self) -> Vec<String>;

    /// Starts reading after a cursor. Everything before that cursor is acknowledged and marked.
    async fn read_from(&self, cursor: &Cursor) -> Result<Box<dyn FeedReader>, Fault>;

    /// Closes every connection, for quiet hours. The next call connects again.
    async fn disconnect(&self);
}

/// One pass through a [`Feed`]. It is dropped after any fault, its own or the broker's.
#[async_trait]
pub trait FeedReader: Send {
    /// The records that follow those of the last chunk. It must never pass over a change: what it
    /// can't read is a fault.
    async fn read(&mut self, limits: Limits) -> Result<Chunk, Fault>;
}

/// The size of one chunk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// The most changes. One change can give several records.
    pub rows: usize,
    /// The bytes at which a chunk is full.
    pub bytes: usize,
}

/// Records that are sent together, and the source's state after them.
#[derive(Debug)]
pub struct Chunk {
    /// The records in order. There may be none.
    pub records: Vec<Record>,
    /// It becomes the cursor's state once the broker has acknowledged every record.
    pub state: Value,
    /// When to read again.
    pub next: Next,
    /// What to show operators.
    pub progress: FeedProgress,
}

/// When a reader wants its next call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// At once, even while the chunk is being sent.
    Now,
    /// Only once this chunk and all before it are marked.
    AfterMark,
    /// After this pause, because there is nothing to read yet.
    Pause(Duration),
    /// After this pause. It has read all that was committed when the reader started.
    CaughtUp(Duration),
}

/// What a reader knows of its own progress.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FeedProgress {
    /// The snapshot that is under way.
    pub snapshot: Option<SnapshotProgress>,
    /// How long the oldest change that is not yet read has waited, where that is known.
    pub lag: Option<Duration>,
    /// The state of its journals, if it follows any.
    pub journal: Option<JournalProgress>,
    /// Why committed changes have waited for long, such as a transaction that stays open.
    pub hold: Option<Fault>,
    /// Whether a change that is made now could still count as older than the feed.
    pub is_starting: bool,
}

/// A feed's stored state: a few named texts, each of which changes only by compare-and-set.
#[async_trait]
pub trait Progress: Send + Sync + 'static {
    /// The text of this name, with its version.
    async fn get(&self, name: &str) -> Result<Option<(BatchId, String)>, Fault>;

    /// Stores the text under `version`, if the stored version is still `expected`. With `None` it
    /// stores it only if there is no text yet. The call is repeated after a fault, so it also
    /// counts as applied if the stored version is `version` already.
    async fn set(
        &self,
        name: &str,
        expected: Option<&BatchId>,
        version: &BatchId,
        text: &str,
    ) -> Result<Marked, Fault>;

    /// Shows that this replica may still read and store the state.
    async fn check_statements(&self) -> Result<(), Fault> {
        Ok(())
    }
}

/// The name under which [`Progress`] keeps the cursor. Its version is the last batch's id.
pub const CURSOR: &str = "cursor";

/// Reads back the keys that a topic holds.
#[async_trait]
pub trait TopicKeys: Send + Sync + 'static {
    /// Starts a pass over every record that is committed by now.
    async fn scan(&self, topic: &str) -> Result<Box<dyn KeyScan>, Fault>;

    /// Gives `None` if there is no such topic.
    async fn describe(&self, topic: &str) -> Result<Option<TopicDescription>, Fault>;
}

/// The answer to [`TopicKeys::describe`].
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct TopicDescription {
    /// A topic that is created again gets another. Brokers before 2.8 give none.
    pub id: Option<String>,
    /// How many partitions it has.
    pub partitions: u32,
}

/// One pass over a topic. Each partition's records come in their order.
#[async_trait]
pub trait KeyScan: Send {
    /// The most records that the pass can give.
    fn most_records(&self) -> u64;

    /// Some more records, perhaps none, within a second or so. `None` is the end. Doubt is a fault.
    async fn next(&mut self) -> Result<Option<Vec<KeyOnTopic>>, Fault>;
}

/// What matters of one record on a topic.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct KeyOnTopic {
    /// The key as JSON. For an Avro key, a NUL and its bytes in hexadecimal follow.
    pub key: String,
    pub is_tombstone: bool,
    /// The value of each header that has the form of a UUID. The event id is among them, whatever
    /// its header was called at the time.
    pub ids: Vec<[u8; 36]>,
}

impl KeyOnTopic {
    /// The value of `key` for a record's key and its header [`JSON_KEY`](crate::format::JSON_KEY).
    /// It is `None` for a key that can't be a feed's.
    pub fn key_of(key: &[u8], json_header: Option<&[u8]>) -> Option<String> {
        let json = str::from_utf8(json_header.unwrap_or(key)).ok()?;
        Some(
            json_header
                .map_or_else(|| json.into(), |_| format!("{json}\0{}", HEXLOWER.encode(key))),
        )
    }

    /// Undoes [`Self::key_of`]: the JSON, and an Avro key's bytes.
    pub(crate) fn parts_of(key: &str) -> (&str, Option<Vec<u8>>) {
        let split =
            key.rsplit_once('\0').filter(|(json, hex)| json.starts_with('{') && !hex.is_empty());
        let parts =
            split.and_then(|(json, hex)| Some((json, Some(HEXLOWER.decode(hex.as_bytes()).ok()?))));
        parts.unwrap_or((key, None))
    }
}

//! An inbox's choices about records that say less than a whole row.

use serde::Deserialize;

/// What an upsert does with a column whose field a record lacks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Absent {
    /// An update leaves the column alone, and an insert gives it its default.
    #[default]
    Keep,
    /// It becomes null. This is for producers that send whole rows and leave nulls out.
    Null,
}

/// What an inbox does with a tombstone: a record without a value, which says that its key is gone.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum OnTombstone {
    /// It becomes a dead letter.
    #[default]
    DeadLetter,
    /// An upsert deletes the row. A procedure is called, with null for all that a value would give.
    Delete,
    /// It is passed over, and counted.
    Ignore,
}

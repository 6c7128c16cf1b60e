//! Decides which records are repeats, from what `INBOXSEEN` has noted under their ids.
//!
//! A record is a repeat if it has the value that was last applied under its id. There are two
//! exceptions. Both come from tombstones and records without an id, which are never dropped:
//!
//! - After a reset an upsert applies the same record again, or those others would undo it.
//! - A tombstone that comes again deletes what was written since its first copy, so the repeats of
//!   those writes must be applied too. It starts a new generation of its row, which tells them apart.

use std::collections::{BTreeSet, HashMap};

/// A record, as the rule sees it.
pub(super) struct Candidate<'a> {
    pub event_id: Option<&'a str>,
    pub value: &'a str,
    /// Stands for its topic, partition and offset.
    pub place: String,
    /// The id under which its row's generation is noted, if tombstones delete rows.
    pub generation_id: Option<String>,
    pub is_tombstone: bool,
}

/// Some rows of `INBOXSEEN`. A note is `value:place:generation`, or a row's generation alone.
/// The first release left no note, and took every record with the id for a repeat.
pub(super) struct Notes {
    pub by_id: HashMap<String, Option<String>>,
    pub changed: BTreeSet<String>,
    pub is_upsert: bool,
}

impl Notes {
    /// Whether to apply the record. If so, it is noted.
    pub fn admit(&mut self, record: &Candidate<'_>) -> bool {
        let Candidate { event_id, value, place, generation_id, .. } = record;
        let note_of = |id: Option<&str>| id.and_then(|id| self.by_id.get(id));
        let mut generation =
            note_of(generation_id.as_deref()).cloned().flatten().unwrap_or_default();
        let last =
            note_of(*event_id).map(|note| Vec::from_iter(note.iter().flat_map(|it| it.split(':'))));
        let is_repeat = match last.as_deref() {
            None => false,
            Some([last_value, last_place, last_generation]) => {
                let is_read_again = self.is_upsert && last_place == place;
                let is_deleted_again =
                    !last_generation.is_empty() && *last_generation != generation;
                last_value == value && !is_read_again && (record.is_tombstone || !is_deleted_again)
            }
            Some(_) => true,
        };
        if is_repeat && !record.is_tombstone {
            return false;
        }
        // Without an id, any tombstone may be one that comes again.
        if record.is_tombstone && (is_repeat || event_id.is_none() || generation.is_empty()) {
            generation.clone_from(place);
        }
        if let Some(id) = event_id {
            self.note(id, format!("{value}:{place}:{generation}"));
        }
        // Noted again, so that it expires no sooner than the notes that name it.
        if let Some(id) = generation_id.as_ref().filter(|_| !generation.is_empty()) {
            self.note(id, generation);
        }
        true
    }

    fn note(&mut self, id: &str, note: String) {
        self.by_id.insert(id.into(), Some(note));
        self.changed.insert(id.into());
    }
}

//! Where a partition starts, and when only an operator can say.

use std::collections::BTreeMap;

use outbox_core::inbox::Partition;
use outbox_sql::inbox::{InboxStore, Stop, Stored};

use super::{
    fetcher::{Fetcher, TopicIds},
    ranges::{Range, Ranges},
    term::Offsets,
};
use crate::{Fault, Scope};

/// The row that each of these partitions would get if it has none. It is stopped if the partition
/// seems to have been applied before.
pub(crate) async fn first_rows(
    store: &InboxStore,
    (ranges, ids): (&Ranges, &TopicIds),
    read_before: &Offsets,
) -> Result<BTreeMap<Partition, Stored>, Fault> {
    let others = store.offsets_of_others().await?;
    let first = |(partition, range): (&Partition, &Range)| {
        let topic_id = ids.get(&partition.topic).cloned();
        let is_same = |(at, it): &&(Partition, Stored)| {
            at == partition && (it.topic_id.is_none() || it.topic_id == topic_id)
        };
        let of_others = others.iter().filter(is_same).map(|(_, it)| it.next_offset).max();
        let signs = [
            (read_before.get(partition).copied(), Stop::OffsetLost),
            (of_others, Stop::OtherGroup),
        ];
        let sign = signs
            .into_iter()
            .find_map(|(offset, stop)| Some((offset.filter(|it| *it > range.first)?, stop)));
        let (next_offset, stop) =
            sign.map_or((range.first, None), |(offset, stop)| (offset, Some(stop)));
        (partition.clone(), Stored { next_offset, holder: String::new(), stop, topic_id })
    };
    Ok(ranges.iter().map(first).collect())
}

/// The row as it must be, given what Kafka has now.
pub(crate) fn review(mut stored: Stored, range: Range, topic_id: Option<&String>) -> Stored {
    let is_new_topic =
        stored.topic_id.as_ref().zip(topic_id).is_some_and(|(known, id)| known != id);
    if is_new_topic && stored.next_offset > 0 {
        stored.stop = Some(Stop::NewTopic);
        return stored;
    }
    stored.topic_id = topic_id.cloned().or(stored.topic_id);
    let is_out_of_range = !(range.first..=range.end).contains(&stored.next_offset);
    stored.stop = stored.stop.or(is_out_of_range.then_some(Stop::OutOfRange));
    stored
}

/// Why a partition is stopped, if it is.
pub(crate) fn fault(
    inbox: &str,
    partition: &Partition,
    stored: &Stored,
    range: Range,
) -> Option<Fault> {
    let (Range { first, end }, offset) = (range, stored.next_offset);
    let reset = format!("`outbox-relay reset-offsets --inbox {inbox} --to");
    let apply_all = format!("to apply all that it now has, run {reset} earliest`");
    let go_on =
        format!("to go on from there, run {reset} stored`; `--to earliest` reads it all again");
    let (problem, remedy) = match stored.stop? {
        Stop::NewTopic => (
            "its topic was made anew, so its stored offset belongs to the former one".into(),
            apply_all,
        ),
        Stop::OffsetLost => (
            format!(
                "INBOXOFF had no offset for it, although this group had read it to about {offset}"
            ),
            go_on,
        ),
        Stop::OtherGroup => ("another group has applied it to the same target".into(), go_on),
        Stop::OutOfRange if offset < first => (
            format!(
                "its stored offset is {offset}, but Kafka has deleted all before {first} unapplied"
            ),
            format!("have the missing events sent again, then run {reset} earliest`"),
        ),
        Stop::OutOfRange => {
            let length = if offset > end {
                format!("ends at {end}")
            } else {
                "once ended before that".into()
            };
            (
                format!(
                    "its stored offset is {offset}, but the partition {length}, as when its topic is made anew"
                ),
                apply_all,
            )
        }
    };
    Some(Fault::new(Scope::Topic, format!("{partition} is stopped: {problem}"), remedy))
}

/// Kafka's copy of the group's offsets, for those partitions that have no row.
pub(crate) async fn copies(
    fetcher: &Fetcher,
    ranges: &Ranges,
    stored: &BTreeMap<Partition, Stored>,
) -> Result<Offsets, Fault> {
    let unknown = Vec::from_iter(ranges.keys().filter(|it| !stored.contains_key(it)).cloned());
    if unknown.is_empty() { Ok(Offsets::new()) } else { fetcher.committed(unknown).await }
}

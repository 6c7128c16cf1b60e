//! Operators' requests for a snapshot, and their consent to a gap. They are stored beside the
//! cursor, which only the owner changes, and the owner takes up each request once.

use std::collections::BTreeMap;

use super::state::State;
use crate::{
    model::{BatchId, Cursor, Fault},
    ports::{Marked, Progress},
};

const REQUESTS: &str = "requests";
/// Among the requests, this has the gap that was accepted last. No table has an empty name.
pub(super) const ACCEPTED_GAP: &str = "";

/// The id of each table's latest request.
pub(super) type Requests = BTreeMap<String, String>;

/// Asks for new snapshots of tables, by the names that [`FeedTable`](super::FeedTable) has. This
/// works whether or not a relay runs.
pub async fn request_snapshot(progress: &dyn Progress, tables: &[String]) -> Result<(), Fault> {
    let id = BatchId::random();
    add(progress, tables.iter().map(|name| (name.clone(), id.as_str().into())).collect()).await
}

/// Lets the feed go on past the gap at which it has stopped, and past no other. It gives that gap, or
/// `None` if there is none.
pub async fn accept_gap(progress: &dyn Progress) -> Result<Option<String>, Fault> {
    let Some(gap) = State::stored(progress).await?.gap else { return Ok(None) };
    add(progress, [(ACCEPTED_GAP.into(), gap.clone())].into()).await.map(|()| Some(gap))
}

async fn add(progress: &dyn Progress, more: Requests) -> Result<(), Fault> {
    let id = BatchId::random();
    loop {
        let (version, mut requests) = read(progress).await?;
        requests.extend(more.clone());
        let text = serde_json::json!(requests).to_string();
        if progress.set(REQUESTS, version.as_ref(), &id, &text).await? == Marked::Applied {
            return Ok(());
        }
    }
}

/// Those of the tables whose snapshot is asked for or under way, or that the feed has yet to meet.
pub async fn waiting_tables(
    progress: &dyn Progress,
    tables: &[String],
) -> Result<Vec<String>, Fault> {
    let (_, requests) = read(progress).await?;
    let state = State::stored(progress).await?;
    let is_waiting = |name: &&String| match state.tables.get(*name) {
        Some(table) => table.snapshot.is_some() || is_new(&requests, name, table.request.as_ref()),
        None => !state.first_polls.contains_key(*name) || requests.contains_key(*name),
    };
    Ok(tables.iter().filter(is_waiting).cloned().collect())
}

pub(super) fn is_new(requests: &Requests, table: &str, taken: Option<&String>) -> bool {
    requests.get(table).is_some_and(|id| Some(id) != taken)
}

pub(super) async fn read(progress: &dyn Progress) -> Result<(Option<BatchId>, Requests), Fault> {
    let Some((version, text)) = progress.get(REQUESTS).await? else {
        return Ok(Default::default());
    };
    Ok((Some(version), serde_json::from_str(&text).map_err(|_| Cursor::unreadable())?))
}

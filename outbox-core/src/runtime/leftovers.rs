//! What a run until empty makes of the rows that are pending although a sweep found none to send.

use std::time::Duration;

use tokio::time::Instant;

use super::{OutboxTask, maintenance::MEND_DEAD_LETTERS};
use crate::{Fault, Position, Query, Scan, Scope};

/// A read can't tell a writer's new row from a committed one that someone has locked.
const LOCK_PATIENCE: Duration = Duration::from_secs(30);
const ROWS_NAMED: usize = 5;

pub(super) enum Leftovers {
    None,
    /// Operators' requests, which may make rows pending or free them.
    Requests,
    /// Rows that have just arrived, or whose locks may yet end.
    Coming,
    /// Rows that only someone else can free.
    Stuck(Fault),
}

/// The first row that reads pass over, and since when.
pub(super) type LockedSince = Option<(Position, Instant)>;

impl OutboxTask {
    pub(super) async fn leftovers(&self, locked: &mut LockedSince) -> Result<Leftovers, Fault> {
        if let Some(maintenance) = &self.maintenance
            && maintenance.unresolved().await?.requests > 0
        {
            return Ok(Leftovers::Requests);
        }
        let Some(top) = self.store.top().await? else { return Ok(Leftovers::None) };
        let mut query = Query::through(top);
        query.except_held_aggregates = self.settings.hold_aggregates;
        query.max_rows = ROWS_NAMED;
        let free = Vec::from_iter(self.store.list(&query).await?.iter().map(|row| row.position));
        if !free.is_empty() {
            return Ok(self.unread(&free, locked));
        }
        let held = match &self.maintenance {
            Some(maintenance) => maintenance.held_rows().await?,
            None => 0,
        };
        if held == 0 {
            return Ok(Leftovers::Coming);
        }
        let cause =
            format!("rows remain that wait behind dead letters of their aggregates: {held}");
        Ok(Leftovers::Stuck(Fault::new(Scope::Row, cause, MEND_DEAD_LETTERS)))
    }

    fn unread(&self, rows: &[Position], locked: &mut LockedSince) -> Leftovers {
        if self.store.scan() == Scan::Snapshot {
            return Leftovers::Coming;
        }
        locked.take_if(|(first, _)| *first != rows[0]);
        let (_, since) = locked.get_or_insert((rows[0], Instant::now()));
        if since.elapsed() < LOCK_PATIENCE {
            return Leftovers::Coming;
        }
        let named = Vec::from_iter(rows.iter().map(Position::to_string)).join(", ");
        Leftovers::Stuck(Fault::new(
            Scope::Row,
            format!(
                "another job has kept pending rows locked for {LOCK_PATIENCE:?}, such as {named}"
            ),
            "have that job commit or end, and run it again; `outbox-relay doctor` names the job",
        ))
    }
}

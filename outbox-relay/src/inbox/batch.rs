//! Applies what one fetch brought, and finds the records that the database refuses.

use std::sync::Arc;

use outbox_core::inbox::{Message, Tally};
use outbox_sql::inbox::{Advance, Applied, Guard, NewDeadLetter, Row};

use super::{
    fetcher::Fetched,
    term::{Offsets, Term, fenced},
};
use crate::{Decision, Fault, Rejection};

/// A record as a row, as nothing if it is passed over, or as the reason why it is a dead letter.
type Judged<'m> = (&'m Message, Result<Option<Row>, Rejection>);

impl Term<'_> {
    /// Gives false if it was interrupted between two transactions, or if the target has been altered.
    pub(super) async fn apply(
        &mut self,
        fetched: &Fetched,
        (mut judged, wait): (Vec<Judged<'_>>, Option<Fault>),
    ) -> Result<bool, Fault> {
        let mut rest = &mut judged[..];
        while !rest.is_empty() {
            if self.is_interrupted() {
                return Ok(false);
            }
            let size = self.next_size(rest);
            let outcome = self.commit(&rest[..size]).await;
            let messages = || Vec::from_iter(rest[..size].iter().map(|(message, _)| *message));
            match outcome.map_err(|fault| self.blame(&messages(), fault))? {
                Applied::Committed(_) => {
                    rest = &mut rest[size..];
                    self.batch_records = (self.batch_records * 2).min(self.inbox.batch_records);
                }
                Applied::Refused(why) if size == 1 => rest[0].1 = Err(why),
                Applied::Refused(_) => self.batch_records = (size / 4).max(1),
                Applied::Altered | Applied::Fenced => return Ok(false),
            }
        }
        if let Some(fault) = wait {
            return Err(self.blame(&[&fetched.messages[judged.len()]], fault));
        }
        // Markers and aborted records take offsets too. Stored short of them, an offset would seem
        // lost once Kafka deletes them.
        self.transact((&[], &[]), &fetched.positions).await.map(|_| true)
    }

    /// It ends before the first record that has to wait, and says why.
    pub(super) async fn judge<'m>(
        &self,
        messages: &'m Arc<[Message]>,
    ) -> (Vec<Judged<'m>>, Option<Fault>) {
        let mut judged = Vec::with_capacity(messages.len());
        let decoded = self.inbox.decoder.clone().decode(messages.clone()).await;
        for (message, decoded) in messages.iter().zip(decoded) {
            // An outbox's lease may be renewed on this thread.
            tokio::task::coop::consume_budget().await;
            judged.push(match decoded {
                Ok(decoded) => (message, decoded.map(|it| self.statement.fit(it)).transpose()),
                Err(Decision::Reject(why)) => (message, Err(why)),
                Err(Decision::Wait(fault)) => return (judged, Some(fault)),
                Err(other) => unreachable!("a decoder never fails with {other:?}"),
            });
        }
        (judged, None)
    }

    /// Dead letters have a transaction of their own, or each rollback would send them again.
    fn next_size(&self, rest: &[Judged<'_>]) -> usize {
        let is_row = rest[0].1.is_ok();
        let is_repeated = self.retry_state.backoff.as_ref().is_some_and(|backoff| backoff.repeated);
        let goes_alone = |message: &Message| {
            is_repeated && self.retry_state.unproven.get(&message.partition) > Some(&message.offset)
        };
        let alike = rest.iter().take_while(|(it, row)| row.is_ok() == is_row && !goes_alone(it));
        alike.take(if is_row { self.batch_records } else { usize::MAX }).count().max(1)
    }

    /// A single record is named, so that an operator can look at it or move past it.
    fn blame(&mut self, messages: &[&Message], fault: Fault) -> Fault {
        self.retry_state.unproven = ends_of(messages.iter().copied());
        match messages {
            [only] => fault.context(format_args!("offset {} in {}", only.offset, only.partition)),
            _ => fault,
        }
    }

    async fn commit(&mut self, records: &[Judged<'_>]) -> Result<Applied, Fault> {
        let ends = ends_of(records.iter().map(|(message, _)| *message));
        let (mut rows, mut dead) = (Vec::with_capacity(records.len()), Vec::new());
        for (message, row) in records {
            match row {
                Ok(row) => rows.extend(row.as_ref().map(|row| (*message, row))),
                Err(why) => dead.push((*message, why)),
            }
        }
        if !dead.is_empty() {
            // A former owner's record may be refused only because its successor has applied it.
            self.check_offsets().await?;
            if self.inbox.store.is_altered(&self.statement).await? {
                return Ok(Applied::Altered);
            }
            self.inbox.send_dead_letters(&dead).await?;
        }
        let listed = Vec::from_iter(dead.iter().map(|(message, why)| NewDeadLetter {
            message,
            why,
            labels: self.inbox.decoder.labels(message),
        }));
        let applied = self.transact((&rows, &listed), &ends).await?;
        let Applied::Committed(tally) = applied else { return Ok(applied) };
        let filtered = (records.len() - rows.len() - dead.len()) as u64;
        self.inbox.observer.committed(Tally { filtered, ..tally }, &dead);
        let is_passed = |(at, end)| self.offsets.get(at).is_none_or(|offset| offset >= end);
        if self.retry_state.unproven.iter().all(is_passed) {
            self.clear_retry_state();
        }
        Ok(applied)
    }

    async fn transact(
        &mut self,
        work: (&[(&Message, &Row)], &[NewDeadLetter<'_>]),
        ends: &Offsets,
    ) -> Result<Applied, Fault> {
        let advances = ends.iter().filter_map(|(partition, &to)| {
            let from = *self.offsets.get(partition).filter(|from| **from < to)?;
            Some(Advance { partition: partition.clone(), from, to })
        });
        let advances = Vec::from_iter(advances);
        if advances.is_empty() {
            return Ok(Applied::Committed(Tally::default()));
        }
        let guard = Guard::Offsets { holder: &self.replica.name, advances: &advances };
        let applied = self.inbox.store.apply(&self.statement, work, guard).await?;
        match applied {
            Applied::Committed(_) => {
                self.offsets.extend(advances.into_iter().map(|it| (it.partition, it.to)));
                self.member.report(&self.offsets);
            }
            Applied::Fenced => return Err(fenced()),
            Applied::Refused(_) | Applied::Altered => {}
        }
        Ok(applied)
    }
}

fn ends_of<'m>(messages: impl Iterator<Item = &'m Message>) -> Offsets {
    let mut ends = Offsets::new();
    ends.extend(messages.map(|message| (message.partition.clone(), message.offset + 1)));
    ends
}

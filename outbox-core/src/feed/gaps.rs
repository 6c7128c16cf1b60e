//! Tells `doctor` whether a feed stands at a gap, or will meet one in a journal.

use super::{TableFeed, journal::Stream, state::State};
use crate::model::{Fault, Scope};

impl TableFeed {
    /// Fails if the feed has stopped at a gap, or has lost a receiver. This stores nothing.
    pub async fn check_gaps(&self) -> Result<(), Fault> {
        let State { mut gap, journals, .. } = State::stored(&*self.progress).await?;
        for (name, stream) in &journals {
            if let Some(port) = self.journals.as_ref().filter(|_| gap.is_none()) {
                gap = Stream::check(name, stream, &**port).await?;
            }
        }
        let feed = &self.name;
        let remedy = format!(
            "run `outbox-relay snapshot {feed}`; or, once the feed has stopped there, `outbox-relay accept-gap {feed}`"
        );
        gap.map_or(Ok(()), |cause| Err(Fault::new(Scope::Row, cause, remedy)))
    }
}

use async_trait::async_trait;

use crate::{Decision, Record};

/// Changes, refuses or delays records after validation and before publishing.
///
/// It can see a record more than once, and can see one that is then held back, so it should have
/// no side effects. It does not see rows that failed validation. Fields are protected before it,
/// and CloudEvents, a registry's framing and renamed headers come after it.
///
/// Keep a field from readers with [`Protect`](crate::Protect), which also covers dead letters. Where
/// fields are protected, a dead letter has none of a transform's changes, and it only points to its
/// row if a transform changed the value.
#[async_trait]
pub trait Transform: Send + Sync + 'static {
    /// Decides about one record, which it may change.
    async fn apply(&self, record: &mut Record) -> Decision;
}

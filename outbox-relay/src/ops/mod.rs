//! What operators do to a relay's tables and topics, for the `outbox-relay` program.

pub mod doctor;
pub mod inbox_dead_letters;
pub mod lag;
pub mod offsets;
pub mod reconcile;
pub mod replay;

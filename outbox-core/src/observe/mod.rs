//! One status snapshot for people and probes, and every metric.

mod foreign_marks;
mod metrics;
mod observer;
mod recent;
mod status;

pub use metrics::Metrics;
pub(crate) use metrics::{Registrar, set_if_known};
pub use observer::Observer;
pub(crate) use observer::{Blockers, Stage};
pub(crate) use recent::RecentFaults;
pub use status::{HeldTopic, Monitor, OutboxStatus, State, Status};

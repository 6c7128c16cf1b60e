//! The engine of `outbox-relay`, free of any database, broker or HTTP client.
//!
//! Depend on `outbox-relay`, which exports everything here that is meant for use.

#![warn(missing_docs)]

mod backoff;
mod disclosure;
mod engine;
mod format;
mod inbox;
mod json_path;
mod json_scan;
mod model;
mod observe;
mod off_thread;
mod pipeline;
mod ports;
mod protect;
mod quiet;
mod reconcile;
mod runtime;
mod schema;
mod text_file;

pub use async_trait::async_trait;
pub use format::{Format, Traceparent};
pub use inbox::{Absent, InboxStatus, OnTombstone, StoppedPartition};
pub use model::{
    Batch, BatchId, BatchRow, DeadLetter, Decision, Event, Fault, Position, Reason, Record,
    Rejection, Scope, Secret,
};
pub use observe::{HeldTopic, Monitor, OutboxStatus, State, Status};
pub use pipeline::{Key, UnknownSchema};
pub use ports::{
    Backlog, Claim, Lease, Marked, Outcome, Page, Pending, Publisher, Query, RecordForm, Scan,
    Shipment, Standing, Store, Transform,
};
pub use protect::{Keyring, Protect};
pub use quiet::QuietHours;
pub use schema::Subjects;

/// For this project's other crates. It can change in any release.
#[doc(hidden)]
pub mod internal {
    /// The forms that a record takes on the wire.
    pub mod format {
        pub use crate::format::*;
    }
    /// The way back.
    pub mod inbox {
        pub use crate::inbox::*;
    }
    /// Protected fields.
    pub mod protect {
        pub use crate::protect::*;
    }
    /// The comparison of a table with its topics.
    pub mod reconcile {
        pub use crate::reconcile::*;
    }
    pub use crate::{
        backoff::Setback,
        disclosure::{is_loopback, stray_text, unless_it_quotes},
        engine::Settings,
        json_path::JsonPath,
        model::unpad,
        observe::{Metrics, Observer},
        pipeline::{Pipeline, Prepared, Router, as_replay, check_topic_name},
        ports::{Presence, Profile, Roster, Sighting, Unresolved, Upkeep},
        quiet::find_time_zone,
        runtime::{Duty, Replica, Until, Worker, host_name, run},
        schema::{
            Compatibility, Registered, RegistryClient, SchemaStanding, Schemas, StoredSchema,
        },
        text_file::read as read_text_file,
    };
}

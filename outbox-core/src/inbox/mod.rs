//! The way back, from Kafka into a database: what a record means, and how an inbox is doing.

mod connect;
mod decode;
mod decrypt;
mod fields;
mod message;
mod metrics;
mod not_json;
mod observer;
mod policy;
mod source;

pub use decode::{Decoded, Decoder, Labels};
pub use decrypt::Decryption;
pub use message::{Message, Partition, digest};
pub use metrics::InboxMetrics;
pub use observer::{InboxObserver, InboxStatus, StoppedPartition, Tally};
pub use policy::{Absent, OnTombstone};
pub use source::{Field, IdSources, Source};

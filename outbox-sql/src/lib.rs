//! The outbox table of `outbox-relay`, through ODBC: Db2 for i, PostgreSQL and SQLite.
//!
//! Depend on `outbox-relay`, which exports everything here that is meant for use.

#![warn(missing_docs)]

#[doc(hidden)]
pub mod admin;
mod append;
#[doc(hidden)]
pub mod capture;
mod catalog;
mod connection;
mod database;
mod dialect;
mod driver;
#[doc(hidden)]
pub mod inbox;
#[doc(hidden)]
pub mod inspect;
mod layout;
mod store;

pub use append::{Insert, NewEvent};
pub use database::Database;
pub use dialect::Dialect;
pub use layout::Column;
#[doc(hidden)]
pub use store::HoldPolicy;
pub use store::OutboxTable;

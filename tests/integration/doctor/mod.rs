//! `doctor` against faults planted on the rigs, and the checks that `run` makes by itself.

mod database;
mod db2;
mod fixture;
mod kafka;
mod report;
mod self_test;
mod whole_outbox;

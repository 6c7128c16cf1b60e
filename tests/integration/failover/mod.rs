//! Replicas of the real program, and what their probes say.

mod health;
mod one_owner;
mod quiet_hours;
mod release;
mod standby;
mod takeover;

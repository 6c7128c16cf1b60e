//! Feeds: ordinary tables to Kafka, through the real program.

mod commands;
mod db2;
pub mod fixture;
mod keys;
mod layouts;
mod polling;
mod records;
mod replaced;
mod snapshot;
mod values;
mod without_snapshot;
mod zones;

/// Makes a test of each function for each of the ways to a database that are named.
macro_rules! through {
    ($ways:tt: $($case:ident),+ $(,)?) => { $(crate::feed::through!(@case $case $ways);)+ };
    (@case $case:ident [$($way:ident),+]) => {
        mod $case {
            $(#[test]
            fn $way() {
                super::$case(crate::feed::fixture::Way::named(stringify!($way)));
            })+
        }
    };
}
pub(crate) use through;

//! The way back: Kafka into a database.

mod bad_records;
mod commands;
mod dead_letters;
mod faults;
pub mod fixture;
mod foreign;
mod formats;
mod offsets;
mod repeats;
mod round_trip;
mod secrets;
mod stops;
mod table_faults;
mod targets;
mod values;

/// Makes a test for PostgreSQL and one for Derby of each function that takes an engine.
macro_rules! on_both {
    ($($case:ident),+ $(,)?) => {
        $(mod $case {
            #[test]
            fn postgres() {
                super::$case(outbox_tests::rigs::Engine::Postgres);
            }

            #[test]
            fn derby() {
                super::$case(outbox_tests::rigs::Engine::Derby);
            }
        })+
    };
}
use on_both;

/// The same, with SQLite too.
macro_rules! on_all {
    ($($case:ident),+ $(,)?) => {
        super::on_both!($($case),+);

        mod sqlite {
            $(#[test]
            fn $case() {
                super::$case(outbox_tests::rigs::Engine::Sqlite);
            })+
        }
    };
}
use on_all;

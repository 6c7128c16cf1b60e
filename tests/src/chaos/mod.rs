//! The real program under seeded faults, with a checker that compares what was written with what
//! arrived. Each delivery mode has a lane of its own, and all lanes suffer the same faults.

mod checker;
pub mod feed;
mod lane;
mod nemesis;
mod pace;
mod plan;
mod replica;
mod report;
mod server;
mod settings;
mod watch;
mod writers;

use std::thread;
use std::time::Instant;

use self::lane::Lane;
use self::nemesis::Nemesis;
use self::pace::Pace;
pub use self::plan::Kind;
pub use self::report::{LaneReport, Report};
use self::server::Server;
pub use self::settings::{DatabaseKind, Job, Mode, Settings};
use crate::rigs::Kafka;

const BROKERS: usize = 3;

/// Starts the servers, writes under faults, heals, drains and checks. Panics if a replica dies by
/// itself, or if rows stop flowing though no fault is left.
pub fn run(settings: &Settings) -> Report {
    eprintln!("{settings}");
    let (kafka, server) = (Kafka::proxied_cluster(BROKERS), Server::start(settings.database));
    let lanes = Vec::from_iter(settings.modes.iter().map(|mode| Lane::new(*mode, &server, &kafka)));
    let plan = plan::draw(settings.seed, settings.faults);
    let pace = &Pace::new(settings);
    let started_at = Instant::now();

    let journals = thread::scope(|scope| {
        let _stop_on_panic = pace.abort_on_drop();
        let mut writing = Vec::new();
        for lane in &lanes {
            scope.spawn(move || lane.watch.follow(&lane.database, pace));
            scope.spawn(move || lane.operate(pace));
            scope.spawn(move || lane.vacuum_regularly(pace));
            writing.push(scope.spawn(move || writers::write(lane, pace, settings.seed)));
        }
        Nemesis { lanes: &lanes, kafka: &kafka, server: &server, pace }.carry_out(&plan);
        let journals =
            Vec::from_iter(writing.into_iter().map(|it| it.join().expect("the writers")));
        lanes.iter().for_each(Lane::drain);
        journals
    });

    let duration = started_at.elapsed();
    let lanes = lanes.iter().zip(journals).map(|(lane, journal)| lane.audit(journal, &kafka));
    Report { settings: settings.clone(), plan, duration, lanes: lanes.collect() }
}

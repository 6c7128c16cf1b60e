//! Everything of one delivery mode: its tables, topics and pair of replicas.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::thread;
use std::time::{Duration, Instant};

use super::checker::{Checker, Place};
use super::pace::Pace;
use super::replica::Replica;
use super::server::Server;
use super::watch::Watch;
use super::writers::{self, Journal};
use super::{Kind, LaneReport, Mode};
use crate::rigs::{Engine, Kafka, PATIENCE, Proxy, Session, SqlError, TestDatabase, wait_until};
use crate::sidecar::{self, Sidecar};

const PARTITIONS: i32 = 6;
const OPERATORS_PAUSE: Duration = Duration::from_secs(1);
/// Under exactly-once each round of discards costs a new producer. With a round in every second,
/// little would be sent between two faults.
const EXACTLY_ONCE_PAUSE: Duration = Duration::from_secs(6);
const VACUUM_INTERVAL: Duration = Duration::from_secs(120);
/// A killed broker reads its last segments again, so large ones would slow each later restart.
const SMALL_SEGMENTS: (&str, &str) = ("segment.bytes", "4194304");
/// Short timeouts, so that brief faults outlast them.
const DATABASE_SETTINGS: &str = "[database]\nstatement_timeout = '5s'\n";
/// Eager polls, so that a fault nearly always finds a batch under way.
const OUTBOX_SETTINGS: &str = "send_timeout = '5s'\npoll_interval = '20ms'\n";
/// These serve the same end. Exactly-once does without, because with transactions this small it
/// can't catch up in the moments between two faults, and its backlog grows for the whole run.
const SMALL_PAGES: &str = "batch_rows = 1000\n";

pub(super) struct Lane {
    pub mode: Mode,
    pub replicas: [Replica; 2],
    pub database: TestDatabase,
    pub outbox: String,
    pub writers_link: Proxy,
    pub watch: Watch,
    /// Has a link that no proxy cuts.
    operator: Sidecar,
    /// Events that the writers know to be committed.
    pub committed: AtomicUsize,
    pub failovers: Mutex<Vec<(Kind, Duration)>>,
}

impl Lane {
    pub fn new(mode: Mode, server: &Server, kafka: &Kafka) -> Self {
        let (database, topic) = (server.fresh_database(), mode.name());
        let outbox = database.create_outbox("OUTBOXEVT");
        writers::create_business_tables(&database);

        let mut settings = sidecar::outbox("orders", &database.config_name("OUTBOXEVT"), topic);
        settings += &format!("{OUTBOX_SETTINGS}delivery = '{}'\n", mode.name());
        kafka.create_topic(topic, PARTITIONS, &[SMALL_SEGMENTS]);
        kafka.create_topic(&dead_letter_topic(mode), 1, &[]);
        if mode == Mode::ExactlyOnce {
            kafka.create_topic("checkpoints", 1, &[("cleanup.policy", "compact")]);
            settings += "transactional_id = 'orders'\ncheckpoint_topic = 'checkpoints'\n";
        } else {
            settings += SMALL_PAGES;
        }

        let replicas = [(); 2].map(|()| {
            let link = Proxy::start(server.ports().0);
            let connection = database.relay_connection_via(&link);
            let servers = sidecar::config(&connection, &kafka.proxied_brokers());
            let sidecar =
                Sidecar::new(&(servers.replace("[database]\n", DATABASE_SETTINGS) + &settings));
            sidecar.succeed(&["init", "--apply"]);
            Replica::start(sidecar, link)
        });
        let operator = Sidecar::new(
            &(sidecar::config(&database.relay_connection(), &kafka.brokers()) + &settings),
        );
        let writers_link = Proxy::start(server.ports().1);
        let (watch, committed, failovers) = Default::default();
        Self {
            mode,
            replicas,
            database,
            outbox,
            writers_link,
            watch,
            operator,
            committed,
            failovers,
        }
    }

    /// The owner, then the other. Just after a restart there may be no owner, and any order does.
    pub fn owner_and_standby(&self) -> [&Replica; 2] {
        let [first, second] = &self.replicas;
        if self.watch.sight().owner == Some(second.id()) {
            [second, first]
        } else {
            [first, second]
        }
    }

    /// Discards dead letters as they come, since each holds its aggregate until then.
    pub fn operate(&self, pace: &Pace) {
        while !pace.is_aborted() {
            // It fails while the database is down.
            self.operator.run(&["dead-letters", "discard", "--all"]);
            let is_costly = self.mode == Mode::ExactlyOnce && !pace.is_healed();
            thread::sleep(if is_costly { EXACTLY_ONCE_PAUSE } else { OPERATORS_PAUSE });
        }
    }

    /// Each crash resets the statistics that autovacuum goes by, so here it would never run. This
    /// needs a thread of its own, so that discards go on while it works through a large table.
    pub fn vacuum_regularly(&self, pace: &Pace) {
        let mut vacuumed_at = Instant::now();
        while !pace.is_aborted() && self.database.engine() == Engine::Postgres {
            if vacuumed_at.elapsed() > VACUUM_INTERVAL && self.vacuum().is_ok() {
                vacuumed_at = Instant::now();
            }
            thread::sleep(OPERATORS_PAUSE);
        }
    }

    fn vacuum(&self) -> Result<(), SqlError> {
        let session = Session::try_connect(Engine::Postgres, &self.database.connection_string())?;
        session.try_execute(&format!("VACUUM (ANALYZE) {}", self.outbox), &[]).map(drop)
    }

    /// Waits until no row is pending, for as long as there is progress, then stops the replicas.
    pub fn drain(&self) {
        eprintln!("draining {}", self.mode.name());
        let session = self.database.session();
        // Counting the rows again and again would take half a core from the relay.
        let query = format!(
            "SELECT COALESCE(MIN(OUTBOX_ID), 0) FROM {} WHERE PROCESSED_AT IS NULL",
            self.outbox
        );
        while let oldest @ 1.. = session.number(&query, &[]) {
            let what = format!("row {oldest} to drain in {}", self.mode.name());
            wait_until(&what, PATIENCE, || !(1..=oldest).contains(&session.number(&query, &[])));
        }
        self.replicas.iter().for_each(|replica| replica.signal("TERM"));
        for replica in &self.replicas {
            assert_eq!(replica.exit_code(), Some(0), "the last stop in {}", self.mode.name());
        }
    }

    pub fn audit(&self, journal: Journal, kafka: &Kafka) -> LaneReport {
        eprintln!("checking {}", self.mode.name());
        let (written, outcomes) = journal.resolve(&self.database);
        let mut checker = Checker::new(written);
        let topics = [
            (self.mode.name().to_owned(), Place::Events),
            (dead_letter_topic(self.mode), Place::DeadLetters),
        ];
        for (topic, place) in topics {
            kafka.wait_until_settled(&topic);
            kafka.read_each(&topic, |record| {
                checker.see(place, record.partition, &record.key, &record.value);
            });
        }
        let failovers = self.failovers.lock().unwrap().clone();
        LaneReport { mode: self.mode, outcomes, verdict: checker.finish(), failovers }
    }
}

fn dead_letter_topic(mode: Mode) -> String {
    format!("{}.dead", mode.name())
}

use std::{sync::Arc, time::Duration};

use outbox_relay::{OutboxTable, Outcome, Publisher, Scope, Shipment, State, Store, async_trait};
use outbox_tests::{
    rigs::{Engine, Kafka, PATIENCE, Postgres, wait_for_value, wait_until},
    scenario::{self, Scenario, block_on, order},
    sidecar::{self, Running, Sidecar},
};
use tokio::sync::Semaphore;

fn errors(relay: &Running) -> u64 {
    let metrics = relay.get("/metrics").1;
    let errors = metrics.lines().filter(|line| line.starts_with("outbox_relay_errors_total"));
    errors.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

#[test]
fn refused_password_is_tried_once_and_again_only_on_sighup_or_a_changed_secret() {
    let server = Postgres::start();
    let database = server.fresh_database();
    server.create_role("relay", "the-right-one");
    database.session().execute("ALTER ROLE relay SUPERUSER", &[]);
    let outboxes =
        ["a", "b", "c"].map(|name| sidecar::outbox(name, &database.config_name(name), "unused"));
    let config = |connection: &str| {
        sidecar::config(connection, &Kafka::shared().brokers()) + &outboxes.concat()
    };
    Sidecar::new(&config(&database.connection_string())).succeed(&["init", "--apply"]);
    let sidecar = Sidecar::new(&config(&server.connection_string_without_user()))
        .env("OUTBOX_DATABASE__USER", "relay")
        .env("OUTBOX_DATABASE__PASSWORD_FILE", "password");
    sidecar.write("password", "a-wrong-one\n");
    let relay = sidecar.start(&["run"]);
    let attempts_after_many_retries = || {
        let before = errors(&relay);
        wait_until("the relay to retry", PATIENCE, || errors(&relay) >= before + 6);
        server.refused_passwords("relay")
    };

    assert_eq!(attempts_after_many_retries(), 1);
    let (code, why) = relay.get("/readyz");
    assert!(code == 503 && why.contains("refused the user or password"), "{code} {why}");
    assert_eq!(relay.get("/livez").0, 200);

    relay.process().signal("HUP");
    assert_eq!(attempts_after_many_retries(), 2);
    sidecar.write("password", "the-right-one\n");
    wait_until("readiness", PATIENCE, || relay.get("/readyz").0 == 200);
    assert_eq!(server.refused_passwords("relay"), 2);
}

struct Slow(Semaphore);

#[async_trait]
impl Publisher for Slow {
    async fn publish(&self, shipment: &Shipment) -> Vec<Outcome> {
        drop(self.0.acquire().await);
        vec![Outcome::Acked; shipment.records.len()]
    }
}

#[test]
fn publish_that_hangs_does_not_starve_the_lease_and_is_admitted_as_a_stall() {
    let scenario = Scenario::new(Engine::Postgres);
    scenario.insert(&order("A", 1));
    let slow = Arc::new(Slow(Semaphore::new(0)));
    let outbox = scenario.outbox().send_timeout(Duration::from_secs(1));
    let owner = scenario.start(outbox.publisher(slow.clone()));
    owner.await_state(State::Relaying);
    let standby = scenario.start(scenario.outbox());

    let end = format!("SELECT MAX(EXPIRES_AT) FROM {}", scenario.database.sql_name("OUTBOXLSE"));
    let mut last = Vec::new();
    for _renewals_past_a_whole_lease in 0..6 {
        let renewed = || Some(scenario.session.column(&end, &[])).filter(|end| *end != last);
        last = wait_for_value("a renewal", PATIENCE, renewed);
    }
    owner.await_fault("has not returned");
    assert_eq!((standby.status().state, scenario.pending()), (State::Standby, 1));

    slow.0.add_permits(1);
    scenario.await_pending(0);
    owner.await_state(State::Relaying);
}

#[test]
fn liveness_fails_once_too_many_calls_hang_in_the_driver() {
    let server = Postgres::start();
    let scenario = Scenario::on(server.fresh_database(), Kafka::shared(), "OUTBOXEVT");
    let view = scenario.database.sql_name("HANGS");
    let hangs =
        format!("SELECT * FROM {} WHERE (SELECT pg_sleep(600)) IS NOT NULL", scenario.table);
    scenario.session.execute(&format!("CREATE VIEW {view} AS {hangs}"), &[]);
    let database = scenario.relay_database();
    let impatient = database.clone().statement_timeout(Duration::from_millis(20));
    let hanging = OutboxTable::new(&impatient, &scenario.database.config_name("HANGS")).unwrap();

    let is_capped = |_: &usize| block_on(hanging.top()).unwrap_err().scope() == Scope::Process;
    assert_eq!((0..100).find(is_capped), Some(64));
    let relay =
        scenario::Running::start(scenario.builder().database(database).outbox(scenario.outbox()));
    wait_until("liveness to fail", PATIENCE, || relay.monitor.status().liveness().is_err());

    let wake = "SELECT COUNT(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    scenario.session.number(wake, &[]);
    relay.await_state(State::Relaying);
    assert_eq!(relay.monitor.status().liveness(), Ok(()));
}

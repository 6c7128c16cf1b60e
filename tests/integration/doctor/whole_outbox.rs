//! Faults of the set-up that would hit every row are refused, and never blamed on the rows.

use outbox_tests::{
    rigs::{Engine, Kafka, TestDatabase},
    scenario::{Scenario, numbers, order},
};

use super::fixture::Setup;

fn without_topics(engine: Engine) -> Scenario<'static> {
    Scenario::on(TestDatabase::new(engine), Kafka::shared(), "OUTBOXEVT")
}

#[test]
fn sequence_with_a_cache_is_refused_and_the_remedy_works() {
    let changes = [
        "ALTER TABLE {T} ALTER OUTBOX_ID SET CACHE 20",
        "ALTER TABLE {T} ALTER OUTBOX_ID DROP IDENTITY; CREATE SEQUENCE {S} CACHE 20; \
         ALTER TABLE {T} ALTER OUTBOX_ID SET DEFAULT nextval('{S}')",
    ];
    for change in changes {
        let scenario = Scenario::new(Engine::Postgres);
        let change = change
            .replace("{T}", &scenario.table)
            .replace("{S}", &scenario.database.sql_name("IDS"));
        change.split("; ").for_each(|statement| _ = scenario.session.execute(statement, &[]));
        let setup = Setup::of(&scenario);

        setup.assert_run_refuses("has CACHE 20");
        setup.examine().expect("problem", "sequence", &["CACHE 20"]).follow(&scenario);

        setup.sidecar().succeed(&["run", "--until-empty"]);
    }
}

#[test]
fn column_types_that_no_row_could_pass_are_refused() {
    let scenario = Scenario::new(Engine::Postgres);
    let binary = format!("ALTER TABLE {} ALTER PAYLOAD TYPE BYTEA USING NULL", scenario.table);
    scenario.session.execute(&binary, &[]);
    let setup = Setup::of(&scenario);
    setup.assert_run_refuses("has the type BYTEA");
    setup.examine().expect("problem", "columns", &["every row would be a dead letter"]);
}

#[test]
fn topic_that_takes_no_event_is_refused_at_the_start() {
    let scenario = without_topics(Engine::Postgres).with_topics(1, &[("max.message.bytes", "100")]);
    scenario.session.load(&scenario.table, (0..3).map(|n| order(&format!("A{n}"), n)));
    let setup = Setup::of(&scenario);

    setup.assert_run_refuses("takes only 100 bytes");
    setup.examine().expect("problem", "settings", &["takes only 100 bytes", "max.message.bytes="]);

    assert_eq!((scenario.pending(), scenario.dead_letters().len()), (3, 0));
}

#[test]
fn topic_that_shrinks_under_a_running_relay_makes_its_rows_wait() {
    let scenario = without_topics(Engine::Postgres).with_topics(1, &[]);
    scenario.insert(&order("A", 0));
    let relay = scenario.start(scenario.outbox());
    scenario.await_pending(0);

    scenario.kafka.alter_topic(&scenario.topic, &[("max.message.bytes", "100")]);
    scenario.session.load(&scenario.table, (1..20).map(|n| order("A", n)));
    relay.await_fault("takes only 100 bytes");
    scenario.kafka.alter_topic(&scenario.topic, &[("max.message.bytes", "1000000")]);

    scenario.await_pending(0);
    assert_eq!(
        (numbers(&scenario.records()), scenario.dead_letters().len()),
        (Vec::from_iter(0..20), 0)
    );
}

#[test]
fn compacted_topic_is_noticed_with_either_key() {
    let scenario =
        without_topics(Engine::Postgres).with_topics(1, &[("cleanup.policy", "compact")]);
    let mut setup = Setup::of(&scenario);
    setup.examine().expect("warning", "settings", &["keyed by event id"]);
    setup.outbox += "key = 'aggregate-id'";
    setup.examine().expect("warning", "settings", &["a consumer that lags misses"]);
}

#[test]
fn topics_as_init_prints_them_draw_no_finding_but_the_single_replica() {
    let scenario = without_topics(Engine::Postgres);
    let mut setup = Setup::of(&scenario);
    setup.outbox += &format!(
        "delivery = 'exactly-once'\ntransactional_id = '{}'\ncheckpoint_topic = '{}'",
        scenario.topic,
        scenario.checkpoint_topic()
    );
    let script = setup.sidecar().succeed(&["init", "--kafka", "--replicas", "1"]);
    for command in script.lines().filter(|line| line.starts_with("kafka-topics.sh")) {
        let words = Vec::from_iter(command.split(' '));
        let after = |flag| words.windows(2).filter(move |it| it[0] == flag).map(|it| it[1]);
        let settings = Vec::from_iter(after("--config").filter_map(|it| it.split_once('=')));
        assert!(settings.contains(&("min.insync.replicas", "1")), "{command}");
        scenario.kafka.create_topic(after("--topic").next().unwrap(), 1, &settings);
    }

    let report = setup.examine();

    report.assert_no_problem();
    assert_eq!(report.checks_with("warning"), ["replication"; 3], "{}", report.output);
}

#[test]
fn default_on_processed_at_is_refused() {
    for engine in [Engine::Postgres, Engine::Derby] {
        let scenario = Scenario::new(engine);
        let change = "ALTER COLUMN PROCESSED_AT SET DEFAULT CURRENT_TIMESTAMP";
        scenario.session.execute(&format!("ALTER TABLE {} {change}", scenario.table), &[]);
        let setup = Setup::of(&scenario);

        setup.assert_run_refuses("new rows count as published");
        setup.examine().expect("problem", "columns", &["has a default"]).follow(&scenario);

        setup.sidecar().succeed(&["run", "--until-empty"]);
    }
}

#[test]
fn running_relay_notices_a_sequence_that_gets_a_cache() {
    let scenario = Scenario::new(Engine::Postgres);
    let relay = scenario.start(scenario.outbox());
    relay.await_state(outbox_relay::State::Relaying);

    scenario
        .session
        .execute(&format!("ALTER TABLE {} ALTER OUTBOX_ID SET CACHE 20", scenario.table), &[]);

    relay.await_fault("has CACHE 20");
}

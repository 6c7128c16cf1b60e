//! A bad row is not an outage.

use std::sync::Arc;

use outbox_relay::{
    AfterDeadLetter, Decision, Delivery, Record, State, Transform, UnknownSchema, async_trait,
};
use outbox_tests::{
    rigs::{Engine, Kafka, NewEvent, TestDatabase},
    scenario::{SCHEMA, Scenario, bulky_order, numbers, numbers_of, order},
};

const BOTH: [Delivery; 2] = [Delivery::AtLeastOnce, Delivery::ExactlyOnce];

/// A compacted topic refuses a record without a key, and with it the record's whole batch.
struct RemoveKey;

#[async_trait]
impl Transform for RemoveKey {
    async fn apply(&self, record: &mut Record) -> Decision {
        if record.event().correlation_id() == Some("keyless") {
            record.set_key(None);
        }
        Decision::Pass
    }
}

fn keyless(event: NewEvent) -> NewEvent {
    NewEvent { correlation_id: Some("keyless".into()), ..event }
}

fn scenario_with(engine: Engine, topic_settings: &[(&str, &str)]) -> Scenario<'static> {
    let scenario = Scenario::on(TestDatabase::new(engine), Kafka::shared(), "OUTBOXEVT");
    scenario.create_checkpoint_topic();
    scenario.with_topics(1, topic_settings)
}

fn recorded(scenario: &Scenario, column: &str) -> Vec<String> {
    let table = scenario.database.sql_name("OUTBOXDLQ");
    scenario.session.column(&format!("SELECT {column} FROM {table} ORDER BY OUTBOX_ID"), &[])
}

#[test]
fn each_bad_row_gets_its_reason_between_two_good_rows() {
    let row = |event_type, payload: &str| NewEvent::new(event_type, "A", payload);
    let bad = [
        ("invalid-json", row("OrderCreated", r#"{"n":"#)),
        ("missing-schema-version", row("OrderCreated", r#"{"n":1}"#)),
        ("unknown-event-type", row("OrderCraeted", r#"{"schemaVersion":"1.0"}"#)),
        ("unknown-schema-version", row("OrderCreated", r#"{"schemaVersion":"9"}"#)),
        ("schema-violation", row("OrderCreated", r#"{"schemaVersion":"1.0","n":"4111"}"#)),
        ("too-large", row("OrderCreated", &"[".repeat(100_000))),
        ("rejected", keyless(order("A", 99))),
        ("invalid-row", NewEvent { event_id: " ".into(), ..order("A", 99) }),
        (
            "invalid-row",
            row("OrderCreated", r#"{"eventId":"another","schemaVersion":"1.0","n":1}"#),
        ),
    ];
    let cases = Engine::ALL.map(|engine| (engine, Delivery::AtLeastOnce));
    for (engine, delivery) in cases.into_iter().chain([(Engine::Postgres, Delivery::ExactlyOnce)]) {
        let scenario = scenario_with(engine, &[("cleanup.policy", "compact")]);
        scenario.insert(&order("A", 0));
        for (n, (_, event)) in bad.iter().enumerate() {
            scenario.insert(event);
            scenario.insert(&order("A", n + 1));
        }
        scenario.drain(
            scenario
                .outbox_with(delivery)
                .after_dead_letter(AfterDeadLetter::Continue)
                .transform(Arc::new(RemoveKey)),
        );

        assert_eq!(numbers(&scenario.records()), Vec::from_iter(0..=bad.len()), "{engine:?}");
        let mut letters = scenario.dead_letters();
        letters.sort_by_key(|letter| letter.header("outboxId").unwrap().parse::<i64>().unwrap());
        assert_eq!(letters.len(), bad.len());
        for (letter, (reason, event)) in letters.iter().zip(&bad) {
            assert_eq!(letter.header("dlq.reason"), Some(*reason));
            assert_eq!(letter.header("dlq.topic"), Some(&*scenario.topic));
            assert_eq!(letter.header("eventId"), Some(event.event_id.trim()));
            assert!(letter.text() == event.payload, "{reason}");
        }
        assert_eq!(letters[0].key, bad[0].1.event_id);
        let violation = "/n breaks the rule: type (at #/properties/n/type)";
        assert_eq!(letters[4].header("dlq.detail"), Some(violation));
        assert_eq!(recorded(&scenario, "REASON"), bad.each_ref().map(|(reason, _)| *reason));
        assert_eq!(recorded(&scenario, "DETAIL")[4], violation);
    }
}

#[test]
fn payload_too_large_for_both_topics_leaves_a_pointer_and_keeps_its_row() {
    for delivery in BOTH {
        let scenario = scenario_with(Engine::Postgres, &[]);
        let large = bulky_order("A", 2, 1_900_000);
        [&order("A", 1), &large, &order("A", 3)]
            .into_iter()
            .for_each(|event| scenario.insert(event));
        scenario.drain(scenario.outbox_with(delivery).after_dead_letter(AfterDeadLetter::Continue));

        assert_eq!(numbers(&scenario.records()), [1, 3]);
        let [letter] = &scenario.dead_letters()[..] else { panic!("not one dead letter") };
        assert_eq!(letter.header("dlq.reason"), Some("too-large"));
        assert_eq!(letter.header("dlq.value"), Some("omitted"));
        assert_eq!(letter.text(), format!(r#"{{"eventId":"{}","outboxId":2}}"#, large.event_id));
        let kept = format!("SELECT PAYLOAD FROM {} WHERE OUTBOX_ID = 2", scenario.table);
        assert!(scenario.session.column(&kept, &[]) == [large.payload]);
    }
}

#[test]
fn record_refused_in_the_middle_of_a_batch_leaves_its_neighbours_in_order() {
    for delivery in BOTH {
        let scenario = scenario_with(Engine::Postgres, &[("cleanup.policy", "compact")]);
        let mut events: Vec<_> = (0..3_000).map(|n| bulky_order("A", n, 500)).collect();
        events[1_234] = keyless(events[1_234].clone());
        scenario.session.load(&scenario.table, events);
        scenario.drain(
            scenario
                .outbox_with(delivery)
                .after_dead_letter(AfterDeadLetter::Continue)
                .transform(Arc::new(RemoveKey)),
        );

        let innocent: Vec<_> = (0..3_000).filter(|n| *n != 1_234).collect();
        assert!(numbers(&scenario.records()) == innocent, "{delivery:?}");
        assert_eq!(numbers(&scenario.dead_letters()), [1_234]);
    }
}

#[test]
fn topic_with_a_limit_below_the_batch_size_gets_every_small_record() {
    let scenario = scenario_with(Engine::Postgres, &[("max.message.bytes", "8000")]);
    scenario.session.load(&scenario.table, (0..2_000).map(|n| bulky_order("A", n, 300)));
    scenario.drain(scenario.outbox());

    assert!(numbers(&scenario.records()) == Vec::from_iter(0..2_000));
    assert_eq!(scenario.dead_letters().len(), 0);
}

#[test]
fn bad_row_is_not_marked_until_its_dead_letter_is_acknowledged() {
    let scenario = Scenario::on(TestDatabase::new(Engine::Postgres), Kafka::shared(), "OUTBOXEVT");
    scenario.kafka.create_topic(&scenario.topic, 1, &[]);
    scenario.insert(&NewEvent::new("OrderCreated", "A", "not JSON"));
    scenario.insert(&order("A", 1));
    scenario.insert(&order("B", 2));
    let relay = scenario.start(scenario.outbox().after_dead_letter(AfterDeadLetter::Continue));

    relay.await_fault(&format!("{} does not exist", scenario.dead_letter_topic));
    scenario.await_pending(2);
    assert_eq!((numbers(&scenario.records()), recorded(&scenario, "REASON")), (vec![2], vec![]));

    scenario.kafka.create_topic(&scenario.dead_letter_topic, 1, &[]);
    scenario.await_pending(0);
    assert_eq!((numbers(&scenario.records()), scenario.dead_letters().len()), (vec![2, 1], 1));
}

#[test]
fn row_can_wait_for_its_schema_and_holds_only_its_own_aggregate() {
    let scenario = Scenario::new(Engine::Postgres);
    scenario.insert(&NewEvent::new("OrderCreated", "A", r#"{"schemaVersion":"2.0","n":1}"#));
    scenario.insert(&order("A", 2));
    scenario.insert(&order("B", 3));
    let relay = scenario.start(scenario.outbox().unknown_schema(UnknownSchema::Wait));

    relay.await_fault("row 1: an event waits for its schema");
    scenario.await_pending(2);
    assert_eq!(numbers(&scenario.records()), [3]);

    scenario.files.write("schemas/OrderCreated/2.0.json", SCHEMA);
    scenario.await_pending(0);
    relay.await_state(State::Relaying);
    assert_eq!(numbers_of("A", &scenario.records()), [1, 2]);
    assert_eq!(scenario.dead_letters().len(), 0);
}

#[test]
fn refused_row_tries_its_own_topic_again_while_it_waits_for_the_dead_letter_topic() {
    let scenario = Scenario::on(TestDatabase::new(Engine::Postgres), Kafka::shared(), "OUTBOXEVT");
    scenario.kafka.create_topic(&scenario.topic, 1, &[("cleanup.policy", "compact")]);
    scenario.insert(&keyless(order("A", 1)));
    let relay = scenario.start(scenario.outbox().transform(Arc::new(RemoveKey)));
    relay.await_fault(&format!("{} does not exist", scenario.dead_letter_topic));

    scenario.session.execute(&format!("UPDATE {} SET CORRELATION_ID = NULL", scenario.table), &[]);
    scenario.await_pending(0);
    relay.await_state(State::Relaying);
    assert_eq!(numbers(&scenario.records()), [1]);
}

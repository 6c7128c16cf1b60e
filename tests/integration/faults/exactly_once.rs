//! Kafka's transactions, fencing and checkpoints, with the relay stopped at the worst moment.

use std::sync::Arc;

use outbox_relay::{
    AfterDeadLetter, Delivery, Event, Outbox, Outcome, Position, Publisher, Record, Shipment, State,
};
use outbox_tests::{
    rigs::{Engine, Kafka, NewEvent, PATIENCE, TestDatabase, wait_until},
    scenario::{Scenario, block_on, numbers, numbers_of, order},
};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use tokio::task::spawn_blocking;

fn scenario() -> Scenario<'static> {
    let scenario = Scenario::new(Engine::Postgres);
    scenario.create_checkpoint_topic();
    scenario
}

/// Leaves the table as a kill between Kafka's ack and the mark does.
pub fn die_before_marking(scenario: &Scenario, outbox: Outbox, records: u64) {
    let (table, session) = (&scenario.table, &scenario.session);
    let never = "CHECK (PROCESSED_AT IS NULL) NOT VALID";
    session.execute(&format!("ALTER TABLE {table} ADD CONSTRAINT unmarked {never}"), &[]);
    let relay = scenario.builder().outbox(outbox).build().unwrap();
    let monitor = relay.monitor();
    let is_stuck = move || {
        let status = monitor.status().outboxes.remove(0);
        status.state == State::Stalled && status.published + status.dead_lettered == records
    };
    block_on(async {
        let stuck = spawn_blocking(|| wait_until("a mark to fail", PATIENCE, is_stuck));
        tokio::select! {
            ended = relay.run(std::future::pending()) => panic!("the relay ended: {ended:?}"),
            stuck = stuck => stuck.unwrap(),
        }
    });
    session.execute(&format!("ALTER TABLE {table} DROP CONSTRAINT unmarked"), &[]);
    // Spares the test the wait for the lease to run out.
    session.execute(&format!("DELETE FROM {}", scenario.database.sql_name("OUTBOXLSE")), &[]);
}

fn bad_then_good(n: usize) -> [NewEvent; 2] {
    [NewEvent::new("OrderCreated", "A", "?"), order("A", n)]
}

fn publisher(scenario: &Scenario, id: &str) -> Arc<dyn Publisher> {
    let kafka = outbox_relay::Kafka::new(scenario.kafka.brokers());
    kafka.transactional_publisher(&format!("{}-{id}", scenario.topic), &scenario.checkpoint_topic())
}

fn commit(publisher: &dyn Publisher, scenario: &Scenario, n: usize) -> Outcome {
    let event = Event::new(Position::from_row_id(1), "e", "T", "A", order("A", n).payload);
    let mut shipment = Shipment::new(vec![Record::new(event, &*scenario.topic)]);
    shipment.checkpoint = Some(n.to_string().into());
    block_on(publisher.publish(&shipment)).remove(0)
}

#[test]
fn successor_marks_what_the_checkpoint_names_and_sends_none_of_it_again() {
    let scenario = scenario();
    scenario
        .session
        .load(&scenario.table, [order("A", 0), order("A", 1), NewEvent::new("T", "B", "?")]);
    die_before_marking(&scenario, scenario.outbox_with(Delivery::ExactlyOnce), 3);
    scenario
        .session
        .execute(&format!("DELETE FROM {}", scenario.database.sql_name("OUTBOXDLQ")), &[]);
    assert_eq!(scenario.pending(), 3);

    scenario.insert(&order("A", 2));
    scenario.drain(scenario.outbox_with(Delivery::ExactlyOnce));
    assert_eq!(numbers(&scenario.records()), [0, 1, 2]);
    assert_eq!(scenario.dead_letters().len(), 1);
    let recorded = format!("SELECT REASON FROM {}", scenario.database.sql_name("OUTBOXDLQ"));
    assert_eq!(scenario.session.column(&recorded, &[]), ["invalid-json"]);
}

#[test]
fn dead_letters_share_a_transaction_with_their_aggregates_later_rows() {
    let scenario = scenario();
    // Few enough for the first page.
    scenario.session.load(&scenario.table, (0..100).flat_map(bad_then_good));
    scenario.drain(
        scenario.outbox_with(Delivery::ExactlyOnce).after_dead_letter(AfterDeadLetter::Continue),
    );

    assert_eq!(numbers(&scenario.records()), Vec::from_iter(0..100));
    assert_eq!(scenario.dead_letters().len(), 100);
    assert_eq!(scenario.kafka.read_all(&scenario.checkpoint_topic()).len(), 1);
}

/// A stray commit would show even the records of a transaction that failed.
#[test]
fn row_is_not_even_written_before_the_dead_letter_that_it_follows() {
    let scenario = Scenario::on(TestDatabase::new(Engine::Postgres), Kafka::shared(), "OUTBOXEVT");
    scenario.kafka.create_topic(&scenario.topic, 1, &[]);
    scenario.kafka.create_topic(&scenario.dead_letter_topic, 1, &[("max.message.bytes", "100")]);
    scenario.create_checkpoint_topic();
    scenario.session.load(&scenario.table, bad_then_good(0));

    let relay = scenario.start(scenario.outbox_with(Delivery::ExactlyOnce));
    relay.await_fault("refuses even a dead letter without its value");
    assert_eq!((scenario.kafka.count(&scenario.topic), scenario.pending()), (0, 2));
}

#[test]
fn row_cleared_by_hand_goes_out_again_although_the_checkpoint_names_it() {
    let scenario = scenario();
    scenario.insert(&order("A", 0));
    scenario.drain(scenario.outbox_with(Delivery::ExactlyOnce));
    scenario.session.execute(&format!("UPDATE {} SET PROCESSED_AT = NULL", scenario.table), &[]);
    scenario.drain(scenario.outbox_with(Delivery::ExactlyOnce));
    assert_eq!(numbers(&scenario.records()), [0, 0]);
}

#[test]
fn switching_modes_either_way_with_a_batch_unmarked_loses_nothing() {
    use Delivery::{AtLeastOnce, ExactlyOnce};
    let scenario = scenario();
    for (n, (from, to)) in
        [(ExactlyOnce, AtLeastOnce), (AtLeastOnce, ExactlyOnce)].into_iter().enumerate()
    {
        scenario.insert(&order("A", 2 * n));
        die_before_marking(&scenario, scenario.outbox_with(from), 1);
        scenario.insert(&order("A", 2 * n + 1));
        scenario.drain(scenario.outbox_with(to));
    }
    assert_eq!(numbers_of("A", &scenario.records()), [0, 0, 1, 2, 2, 3]);
}

#[test]
fn former_owner_is_fenced() {
    let scenario = scenario();
    let (former, successor) = (publisher(&scenario, "a"), publisher(&scenario, "a"));
    assert_eq!(block_on(former.recover()), Ok(None));
    assert_eq!(commit(&*former, &scenario, 1), Outcome::Acked);

    assert_eq!(block_on(successor.recover()), Ok(Some(b"1".into())));
    let Outcome::Failed(fault) = commit(&*former, &scenario, 2) else {
        panic!("it was not fenced")
    };
    assert!(fault.cause().contains("fenced"), "{fault}");
    assert_eq!(commit(&*successor, &scenario, 3), Outcome::Acked);
    assert_eq!(numbers(&scenario.records()), [1, 3]);
}

#[test]
fn checkpoint_is_found_behind_other_outboxes_and_never_guessed_behind_an_open_transaction() {
    let scenario = scenario();
    let (ours, other) = (publisher(&scenario, "ours"), publisher(&scenario, "other"));
    block_on(ours.recover()).unwrap();
    block_on(other.recover()).unwrap();
    assert_eq!(commit(&*ours, &scenario, 1), Outcome::Acked);
    (100..130).for_each(|n| assert_eq!(commit(&*other, &scenario, n), Outcome::Acked));
    assert_eq!(block_on(ours.recover()), Ok(Some(b"1".into())));

    let mut config = scenario.kafka.client_config();
    let stranger: BaseProducer = config.set("transactional.id", &scenario.topic).create().unwrap();
    stranger.init_transactions(PATIENCE).unwrap();
    stranger.begin_transaction().unwrap();
    stranger.send(BaseRecord::to(&scenario.checkpoint_topic()).key("k").payload("v")).unwrap();
    stranger.flush(PATIENCE).unwrap();
    assert_eq!(commit(&*ours, &scenario, 2), Outcome::Acked);
    let blocked = block_on(ours.recover()).unwrap_err();
    assert!(blocked.cause().contains("open transaction"), "{blocked}");

    stranger.abort_transaction(PATIENCE).unwrap();
    assert_eq!(block_on(ours.recover()), Ok(Some(b"2".into())));
}

#[test]
fn relay_whose_producer_gets_a_fatal_error_starts_another() {
    let scenario = scenario();
    let relay = scenario.start(scenario.outbox_with(Delivery::ExactlyOnce));
    scenario.insert(&order("A", 0));
    scenario.await_pending(0);

    let mut config = scenario.kafka.client_config();
    let usurper: BaseProducer = config.set("transactional.id", &scenario.topic).create().unwrap();
    usurper.init_transactions(PATIENCE).unwrap();
    scenario.insert(&order("A", 1));
    scenario.await_pending(0);
    relay.await_state(State::Relaying);
    assert_eq!(numbers(&scenario.records()), [0, 1]);
}

#[test]
fn missing_checkpoint_topic_stalls_with_its_name() {
    let scenario = Scenario::new(Engine::Postgres);
    scenario.insert(&order("A", 0));
    let relay = scenario.start(scenario.outbox_with(Delivery::ExactlyOnce));
    relay.await_fault(&format!("{} does not exist", scenario.checkpoint_topic()));
    assert_eq!(scenario.records().len(), 0);

    scenario.create_checkpoint_topic();
    scenario.await_pending(0);
}

#[test]
fn checkpoint_is_heeded_after_the_relays_tables_are_dropped_and_made_again() {
    let scenario = scenario();
    scenario.session.load(&scenario.table, (0..100).map(|n| order("A", n)));
    die_before_marking(&scenario, scenario.outbox_with(Delivery::ExactlyOnce), 100);
    for table in ["OUTBOXLSE", "OUTBOXBAT", "OUTBOXDLQ", "OUTBOXVER"] {
        scenario.session.execute(&format!("DROP TABLE {}", scenario.database.sql_name(table)), &[]);
    }
    let table = scenario.outbox().table_in(&scenario.relay_database()).unwrap();
    block_on(table.create_missing()).unwrap();

    scenario.insert(&order("A", 100));
    scenario.drain(scenario.outbox_with(Delivery::ExactlyOnce));

    assert_eq!(numbers(&scenario.records()), Vec::from_iter(0..=100));
}

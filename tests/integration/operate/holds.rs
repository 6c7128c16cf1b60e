//! A dead letter holds its aggregate's later events.

use outbox_relay::{AfterDeadLetter, Delivery, State};
use outbox_tests::{
    rigs::{Engine, NewEvent},
    scenario::{SCHEMA, Scenario, numbers, numbers_of, order},
};

use crate::desk::{Desk, broken_order, early_order, on_each_engine};

fn order_survives_a_dead_letter(engine: Engine, delivery: Delivery) {
    let desk = Desk::new(engine, "");
    desk.create_checkpoint_topic();
    let first = [order("A", 0), early_order("A", 1), order("B", 0), broken_order("B")];
    let later = (2..40).flat_map(|n| ["A", "B", "C"].map(|aggregate| order(aggregate, n)));
    desk.session.load(&desk.table, first.into_iter().chain(later));
    let ids = desk.ids();
    let outbox = || desk.outbox_with(delivery).batch_rows(16);
    let relay = desk.start(outbox());
    desk.await_pending(76);
    relay.await_fault("open dead letters hold their aggregates");
    assert_eq!(desk.json("status")["outboxes"][0]["held_rows"], 76);

    // The hold is in the database, so it outlives its owner.
    relay.stop().unwrap();
    let relay = desk.start(outbox());
    desk.insert(&order("C", 40));
    desk.await_pending(76);

    // A retry that fails again holds again.
    desk.text(&format!("dead-letters retry {}", ids[1]));
    desk.kafka.wait_for(&desk.dead_letter_topic, 3);
    desk.await_pending(76);
    assert_eq!(numbers_of("A", &desk.records()), [0]);

    desk.files.write("schemas/OrderCreated/2.0.json", SCHEMA);
    desk.text(&format!("dead-letters retry {}", ids[1]));
    desk.text(&format!("dead-letters discard {}", ids[3]));
    desk.await_pending(0);
    relay.await_state(State::Relaying);
    let records = desk.records();
    assert_eq!(numbers_of("A", &records), Vec::from_iter(0..40));
    assert_eq!(numbers_of("B", &records), Vec::from_iter((0..40).filter(|n| *n != 1)));
    assert_eq!(numbers_of("C", &records), Vec::from_iter(2..=40));
}

#[test]
fn later_events_wait_until_the_dead_letter_is_retried_or_discarded() {
    on_each_engine(|engine| order_survives_a_dead_letter(engine, Delivery::AtLeastOnce));
}

#[test]
fn hold_keeps_delivery_exactly_once() {
    order_survives_a_dead_letter(Engine::Postgres, Delivery::ExactlyOnce);
}

#[test]
fn other_aggregates_flow_however_many_rows_are_held() {
    const HELD: usize = 50_000;
    let desk = Desk::new(Engine::Postgres, "");
    let aggregate = |n: usize| format!("H-{}", n % 2_000);
    let dead = (0..2_000).map(|n| broken_order(&aggregate(n)));
    desk.session.load(&desk.table, dead.chain((0..HELD).map(|n| order(&aggregate(n), n))));
    let _relay = desk.start(desk.outbox());

    for n in 0..5 {
        desk.insert(&order("free", n));
        desk.await_pending(HELD as i64);
    }
    assert_eq!(numbers(&desk.records()), Vec::from_iter(0..5));

    assert_eq!(desk.json("dead-letters discard --reason invalid-json")["requested"], 2_000);
    desk.await_pending(0);
    assert_eq!(desk.kafka.count(&desk.topic), HELD as i64 + 5);
}

#[test]
fn record_that_the_broker_refuses_holds_its_aggregate_on_every_topic() {
    let desk = Desk::new(Engine::Postgres, "");
    let billing = format!("{}.billing", desk.topic);
    desk.kafka.create_topic(&billing, 1, &[]);
    let too_large = outbox_tests::scenario::bulky_order("A", 1, 1_500_000);
    let events = [order("A", 0), too_large, order("A", 2), order("B", 3)];
    desk.session.load(&desk.table, events);
    let outbox = desk.outbox().route("InvoicePosted", &billing);
    let _relay = desk.start(outbox);
    desk.await_pending(1);

    desk.insert(&NewEvent { event_type: "InvoicePosted".into(), ..order("A", 4) });
    desk.insert(&order("B", 5));
    desk.await_pending(2);
    assert_eq!(numbers_of("A", &desk.records()), [0]);
    assert_eq!(desk.kafka.count(&billing), 0);
}

#[test]
fn run_until_empty_counts_held_rows_and_the_runbook_delivers_them_in_order() {
    let runbook = include_str!("../../../docs/monitoring.md");
    let step =
        |start: &str| runbook.lines().map(str::trim).find(|it| it.starts_with(start)).unwrap();
    on_each_engine(|engine| {
        let desk = Desk::new(engine, "");
        let later = (2..7).map(|n| order("A", n));
        desk.session.load(&desk.table, [order("A", 0), broken_order("A")].into_iter().chain(later));
        let finished = desk.sidecar.run(&["run", "--until-empty"]);
        assert_eq!(finished.code, Some(1), "{finished:#?}");
        assert!(
            finished.stdout.starts_with("Published 1 event and 1 dead letter"),
            "{finished:#?}"
        );
        assert!(
            finished.stderr.contains("behind dead letters of their aggregates: 5"),
            "{finished:#?}"
        );

        let id = desk.ids()[1].to_string();
        let follow = |start| step(start).replace("1042", &id).replace("outbox-relay ", "");
        assert!(desk.text(&follow("outbox-relay dead-letters show")).contains("invalid-json"));
        let update = follow("UPDATE ").replace("ORDERLIB.OUTBOXEVT", &desk.table);
        desk.session
            .execute(&update.replace("{ … }", &order("A", 1).payload).replace(';', ""), &[]);
        desk.text(&follow("outbox-relay dead-letters retry"));
        desk.text("run --until-empty");

        assert_eq!(numbers(&desk.records()), Vec::from_iter(0..7));
    });
}

#[test]
fn dead_letter_that_was_passed_holds_nothing_and_one_that_was_not_holds() {
    on_each_engine(|engine| {
        let desk = Desk::new(engine, "");
        desk.session.load(
            &desk.table,
            [broken_order("A"), order("A", 1), broken_order("A2"), broken_order("A2")],
        );
        desk.drain(desk.outbox().after_dead_letter(AfterDeadLetter::Continue));
        // As the first release left it.
        let batches = desk.database.sql_name("OUTBOXBAT");
        assert_eq!(
            desk.session.execute(&format!("DELETE FROM {batches} WHERE LAST_BATCH = 'off'"), &[]),
            1
        );

        desk.session.load(&desk.table, [order("A", 2), order("A2", 3)]);
        assert!(desk.fail(1, "run --until-empty").contains("their aggregates: 1"));
        desk.text(&format!("dead-letters retry {}", desk.ids()[0]));
        desk.insert(&order("A", 4));
        assert!(desk.fail(1, "run --until-empty").contains("their aggregates: 1"));

        assert_eq!(numbers(&desk.records()), [1, 2, 4]);
        assert_eq!(desk.json("dead-letters list")["dead_letters"][0]["aggregate_id"], "A");
    });
}

#[test]
fn dead_letter_holds_nothing_if_the_events_that_passed_it_were_purged() {
    on_each_engine(|engine| {
        let desk = Desk::new(engine, "");
        desk.session.load(&desk.table, [broken_order("A"), order("A", 1), order("B", 2)]);
        desk.drain(desk.outbox().after_dead_letter(AfterDeadLetter::Continue));
        desk.session.execute(
            &format!("DELETE FROM {} WHERE OUTBOX_ID = {}", desk.table, desk.ids()[1]),
            &[],
        );

        desk.insert(&order("A", 3));
        desk.text("run --until-empty");

        assert_eq!(numbers_of("A", &desk.records()), [1, 3]);
    });
}

#[test]
fn blank_aggregate_id_is_never_held() {
    on_each_engine(|engine| {
        let desk = Desk::new(engine, "");
        for n in [0, 2] {
            desk.session.load(&desk.table, [broken_order("  "), order("", n), order("  ", n + 1)]);
            desk.text("run --until-empty");
        }
        assert_eq!((numbers(&desk.records()), desk.dead_letters().len()), (vec![0, 1, 2, 3], 2));
    });
}

/// PostgreSQL can't store a NUL.
#[test]
fn padding_with_nuls_does_not_escape_a_hold() {
    let cases = [
        (Engine::Sqlite, "'A' || char(0, 0)"),
        (Engine::MariaDb, "CONCAT('A', CHAR(0, 0 USING utf8mb4))"),
        (Engine::Derby, "'A' || CAST(UX'0000' AS VARCHAR(1))"),
    ];
    for (engine, padded) in cases {
        for padded_row in ["MIN", "MAX"] {
            let scenario = Scenario::new(engine);
            let (session, table) = (&scenario.session, &scenario.table);
            session.load(table, [broken_order("A"), order("A", 1)]);
            let id = session.number(&format!("SELECT {padded_row}(OUTBOX_ID) FROM {table}"), &[]);
            session.execute(
                &format!("UPDATE {table} SET AGGREGATE_ID = {padded} WHERE OUTBOX_ID = {id}"),
                &[],
            );

            let left = scenario.run_until_empty(scenario.outbox()).unwrap_err();

            assert!(left.cause().ends_with("their aggregates: 1"), "{engine:?}: {left}");
        }
    }
}

#[test]
fn dead_letter_from_before_a_truncate_holds_no_new_row() {
    let desk = Desk::new(Engine::Postgres, "");
    desk.insert(&broken_order("A"));
    let _relay = desk.start(desk.outbox());
    desk.await_pending(0);

    desk.session.execute(&format!("TRUNCATE {} RESTART IDENTITY", desk.table), &[]);
    desk.session.load(&desk.table, (0..3).map(|n| order("A", n)));

    desk.await_pending(0);
    assert_eq!(numbers(&desk.records()), [0, 1, 2]);
}

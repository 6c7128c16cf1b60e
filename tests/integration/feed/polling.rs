use std::collections::BTreeSet;

use outbox_tests::{
    rigs::{Engine, Postgres, Session},
    sidecar::Sidecar,
};

use super::fixture::*;

super::through!([postgres, sqlite, native, odbc]:
    changes_arrive_once_and_unchanged_rows_never_again,
    more_rows_than_a_page_share_one_timestamp,
    new_ids_arrive_and_ids_that_go_back_stop_the_feed,
    table_that_was_found_empty_can_use_its_ids_again,
);
super::through!([postgres, native]:
    transaction_that_commits_late_is_not_passed,
    id_that_commits_late_is_not_passed,
    ids_that_go_back_while_rows_wait_for_a_transaction_are_not_passed,
    exactly_once_survives_a_failover,
);

fn changes_arrive_once_and_unchanged_rows_never_again(way: Way) {
    let mut shop = Shop::new(way, ITEM, POLLED);
    shop.insert_items(0..50);
    shop.sql("INSERT INTO ITEM VALUES (77, 'never', '9999-12-31 23:59:59')");
    // The relay's own zone is neither the database's nor UTC.
    let config = shop.sidecar.read_config();
    shop.sidecar = Sidecar::new(&config).env("TZ", "Asia/Tokyo");
    let relay = shop.start();
    shop.await_name(77, "never");
    shop.sql("UPDATE ITEM SET NAME = 'changed', CHGTS = NOW WHERE ID = 7");
    shop.await_name(7, "changed");
    assert_eq!(relay.stop().code, Some(0));
    shop.insert_items(50..52);
    let records = shop.drain();
    let count =
        |operation| records.iter().filter(|it| it.header("operation") == Some(operation)).count();
    assert_eq!((count("snapshot"), count("update"), records.len()), (51, 3, 54));
}

fn more_rows_than_a_page_share_one_timestamp(way: Way) {
    let shop = Shop::new(way, ITEM, &format!("{POLLED}batch_rows = 7\nsnapshot = 'never'"));
    insert_old_items(&shop, 0..60);
    assert_eq!(shop.drain(), []);
    shop.sql("UPDATE ITEM SET NAME = 'all at once', CHGTS = NOW");
    assert_eq!((shop.drain().len(), shop.names().len()), (60, 60));
}

fn transaction_that_commits_late_is_not_passed(way: Way) {
    let shop = Shop::new(way, ITEM, POLLED);
    shop.insert_items(0..5);
    let relay = shop.start();
    shop.await_name(4, "item 4");
    let writer = shop.database.session();
    writer.begin();
    writer.execute(&shop.statement("INSERT INTO ITEM (ID, NAME) VALUES (100, 'late')"), &[]);
    await_a_later_second(&shop);
    shop.insert_items(5..8);
    await_feed(&relay, |feed| {
        feed["lag_seconds"].as_f64() > Some(2.5) || feed["state"] == "stalled"
    });
    relay.process().kill();
    let _successor = shop.start();
    writer.commit();
    shop.await_name(100, "late");
    shop.await_name(7, "item 7");
    assert_eq!(shop.records().len(), 9);
}

#[test]
fn snapshot_does_not_wait_for_a_transaction_that_has_only_read_the_clock() {
    let shop = Shop::new(Way::Postgres, ITEM, POLLED);
    let writer = shop.database.session();
    writer.begin();
    writer.query("SELECT now()", &[]);
    await_a_later_second(&shop);
    shop.insert_items(0..300);
    let _relay = shop.start();
    shop.await_name(299, "item 299");
    writer.execute(&shop.statement("INSERT INTO ITEM (ID, NAME) VALUES (1000, 'late')"), &[]);
    writer.commit();
    shop.await_name(1_000, "late");
    shop.insert_items(300..301);
    shop.await_name(300, "item 300");
    assert_eq!(shop.records().len(), 302);
}

fn new_ids_arrive_and_ids_that_go_back_stop_the_feed(way: Way) {
    let shop = Shop::new(way, ITEM, "changes = 'id'");
    shop.insert_items(10..20);
    assert_eq!(shop.drain().len(), 10);
    shop.insert_items(25..28);
    assert_eq!(
        shop.drain().iter().filter(|it| it.header("operation") == Some("insert")).count(),
        3
    );
    shop.sql("DELETE FROM ITEM");
    shop.insert_items(1..3);
    assert_has(&shop.refusal(), &["highest id", "outbox-relay snapshot items"]);
    shop.sidecar.succeed(&["snapshot", "items"]);
    shop.drain();
    assert_eq!(Vec::from_iter(shop.names().into_keys()), [1, 2]);
}

fn table_that_was_found_empty_can_use_its_ids_again(way: Way) {
    let shop = Shop::new(way, ITEM, "changes = 'id'");
    shop.drain();
    for round in 1..=2 {
        let rows = (1..=3 * round).map(|id| format!("{id}, 'same', '2020-01-01 00:00:00'"));
        shop.insert("ID, NAME, CHGTS", rows);
        shop.drain();
        shop.sql("DELETE FROM ITEM");
        shop.drain();
    }
    let records = shop.records();
    let event_ids = BTreeSet::from_iter(records.iter().map(|it| it.header("eventId")));
    assert_eq!((records.len(), event_ids.len()), (9, 9));
}

fn ids_that_go_back_while_rows_wait_for_a_transaction_are_not_passed(way: Way) {
    let shop = Shop::new(way, ITEM, "changes = 'id'\npoll_interval = '100ms'");
    shop.drain();
    let writer = shop.writer_elsewhere();
    shop.insert_items(100..103);
    let relay = shop.start();
    await_feed(&relay, |feed| feed["lag_seconds"].as_f64() > Some(1.5));
    shop.insert_items(1..2);
    shop.sql("DELETE FROM ITEM WHERE ID > 1");
    writer.commit();
    shop.await_name(1, "item 1");
    shop.insert_items(2..3);
    shop.await_name(2, "item 2");
}

fn id_that_commits_late_is_not_passed(way: Way) {
    let shop = Shop::new(way, ITEM, "changes = 'id'\npoll_interval = '100ms'");
    shop.insert_items(0..2);
    let relay = shop.start();
    shop.await_name(1, "item 1");
    let writer = shop.database.session();
    writer.begin();
    writer.execute(&shop.statement("INSERT INTO ITEM (ID, NAME) VALUES (2, 'late')"), &[]);
    shop.insert_items(3..5);
    await_feed(&relay, |feed| feed["lag_seconds"].as_f64() > Some(1.5));
    writer.commit();
    shop.await_name(4, "item 4");
    assert_eq!(shop.names().len(), 5);
}

fn exactly_once_survives_a_failover(way: Way) {
    let shop = Shop::new(way, ITEM, &format!("{POLLED}{EXACTLY_ONCE}"));
    shop.insert_items(0..20);
    let owner = shop.start();
    shop.await_name(19, "item 19");
    let standby = shop.start();
    await_feed(&standby, |feed| feed["state"] == "standby");
    shop.insert_items(20..40);
    shop.kafka.wait_for(&shop.topic, 21);
    owner.process().kill();
    shop.insert_items(40..41);
    shop.await_name(40, "item 40");
    assert_eq!(shop.records().len(), 41);
}

#[test]
fn transaction_in_another_database_does_not_hold_the_feed() {
    let server = Postgres::start();
    let shop = Shop::on(server.fresh_database(), ITEM, POLLED);
    shop.sql("CREATE DATABASE elsewhere");
    let connection =
        shop.database.connection_string().replace("Database=postgres", "Database=elsewhere");
    let other = Session::try_connect(Engine::Postgres, &connection).unwrap();
    assert_eq!(other.column("SELECT current_database()", &[]), ["elsewhere"]);
    shop.drain();
    other.begin();
    other.execute("CREATE TABLE BUSY (ID INTEGER)", &[]);
    shop.insert_items(0..2);
    assert_eq!(shop.drain().len(), 2);
}

#[test]
fn sequence_with_a_cache_is_refused_for_polling_by_id() {
    let shop = Shop::new(
        Way::Postgres,
        "ID INTEGER GENERATED ALWAYS AS IDENTITY (CACHE 20) PRIMARY KEY",
        "changes = 'id'",
    );
    assert_has(&shop.refusal(), &["CACHE 1"]);
}

#[test]
fn fixed_lag_passes_an_open_transaction_after_that_time() {
    let shop = Shop::new(Way::Postgres, ITEM, &format!("{POLLED}fixed_lag = '1s'"));
    shop.drain();
    let idle = shop.database.session();
    idle.begin();
    idle.query("SELECT txid_current()", &[]);
    shop.insert_items(0..2);
    assert_eq!(shop.drain().len(), 2);
}

#[test]
fn ids_that_are_added_during_the_snapshot_arrive_once() {
    let shop = Shop::new(Way::Sqlite, ITEM, "changes = 'id'\nsnapshot_rows_per_second = 1");
    shop.insert_items(0..300);
    let relay = shop.start();
    shop.await_name(0, "item 0");
    shop.insert_items(300..305);
    shop.await_name(304, "item 304");
    assert!(!shop.names().contains_key(&299), "the snapshot ended before the poll");
    assert_eq!(relay.stop().code, Some(0));
    shop.configure("changes = 'id'");
    assert_eq!((shop.drain().len(), shop.names().len()), (305, 305));
}

//! Where a polled feed starts if it takes no snapshot.

use outbox_tests::{rigs::Session, sidecar::Running};

use super::fixture::*;

const NEVER: &str = "snapshot = 'never'\n";
const BY_ID: &str = "changes = 'id'\npoll_interval = '100ms'\n";

super::through!([postgres, native]:
    feed_starts_where_the_oldest_open_transaction_began,
    ids_from_the_wait_for_an_open_transaction_arrive,
    ids_from_that_wait_arrive_after_a_crash,
);
super::through!([postgres, sqlite, native]: row_written_just_after_the_first_poll_arrives);

fn feed_starts_where_the_oldest_open_transaction_began(way: Way) {
    let shop = Shop::new(way, ITEM, &format!("{POLLED}{NEVER}"));
    insert_old_items(&shop, 0..5);
    let writer = shop.database.session();
    writer.begin();
    writer.execute(&shop.statement("INSERT INTO ITEM (ID, NAME) VALUES (100, 'late')"), &[]);
    await_a_later_second(&shop);
    shop.insert_items(5..8);
    // Two ticks later, these rows are too old to be sent for any other reason.
    await_a_later_second(&shop);
    await_a_later_second(&shop);
    let relay = shop.start();
    await_feed(&relay, |feed| feed["lag_seconds"].as_f64() > Some(0.5));
    writer.commit();
    shop.await_name(100, "late");
    shop.await_name(7, "item 7");
    assert_eq!(Vec::from_iter(shop.names().into_keys()), [5, 6, 7, 100]);
}

fn ids_from_the_wait_for_an_open_transaction_arrive(way: Way) {
    let (shop, writer, _relay) = feed_that_waits_to_start(way);
    shop.insert_items(3..5);
    // A later poll has then seen these rows, and still waits.
    await_a_later_second(&shop);
    await_a_later_second(&shop);
    writer.commit();
    assert_only_later_ids_arrive(&shop);
}

fn ids_from_that_wait_arrive_after_a_crash(way: Way) {
    let (shop, writer, relay) = feed_that_waits_to_start(way);
    relay.process().kill();
    shop.insert_items(3..5);
    writer.commit();
    let _successor = shop.start();
    assert_only_later_ids_arrive(&shop);
}

fn feed_that_waits_to_start(way: Way) -> (Shop, Session, Running) {
    let shop = Shop::new(way, ITEM, &format!("{BY_ID}{NEVER}"));
    shop.insert_items(0..3);
    let writer = shop.writer_elsewhere();
    let relay = shop.start();
    await_feed(&relay, |feed| feed["lag_seconds"].as_f64() > Some(1.5));
    assert_has(&shop.sidecar.succeed(&["status"]), &["none under way"]);
    (shop, writer, relay)
}

#[track_caller]
fn assert_only_later_ids_arrive(shop: &Shop) {
    shop.await_name(4, "item 4");
    assert_eq!(Vec::from_iter(shop.names().into_keys()), [3, 4]);
}

/// The table's newest row is younger than a second, so the feed waits for the clock to pass it.
fn row_written_just_after_the_first_poll_arrives(way: Way) {
    let shop = Shop::new(way, ITEM, &format!("{POLLED}{NEVER}"));
    let (relay, mut next) = (shop.start(), 0..);
    let mut insert = || {
        let id = next.next().unwrap();
        shop.insert_items(id..id + 1);
        id
    };
    relay.process().wait_until_ready(|| {
        insert();
        relay.status()["feeds"][0]["lag_seconds"].is_number()
    });
    let id = insert();
    shop.await_name(id as u64, &format!("item {id}"));
}

#[test]
fn feed_is_not_relaying_before_its_start_is_stored() {
    let shop = Shop::new(Way::Postgres, ITEM, &format!("{BY_ID}{NEVER}"));
    shop.insert_items(0..3);
    let relay = shop.start();
    await_feed(&relay, |feed| feed["state"] == "relaying");
    relay.process().kill();
    shop.insert_items(3..5);
    let _successor = shop.start();
    assert_only_later_ids_arrive(&shop);
}

#[test]
fn operator_can_accept_each_rewrite_of_a_table_that_is_polled_by_id() {
    let shop = Shop::new(Way::Postgres, ITEM, &format!("{BY_ID}{NEVER}"));
    let published = || Vec::from_iter(shop.drain().iter().map(|it| row(it)["ID"].as_u64()));
    let accept = || {
        assert_has(&shop.refusal(), &["emptied, rewritten", "outbox-relay accept-gap items"]);
        assert_has(&shop.sidecar.run(&["doctor"]).stdout, &["emptied, rewritten"]);
        shop.sidecar.succeed(&["accept-gap", "items"]);
    };
    shop.insert_items(10..13);
    assert_eq!(published(), []);
    shop.sql("VACUUM FULL ITEM");
    shop.insert_items(13..14);
    accept();
    assert_eq!(published(), [Some(13)]);

    shop.sql("TRUNCATE ITEM");
    accept();
    shop.insert_items(1..2);
    assert_eq!((published().len(), Vec::from_iter(shop.names().into_keys())), (2, vec![1, 13]));
}

#[test]
fn one_gap_names_and_frees_every_table_that_was_rewritten() {
    let shop = Shop::new(Way::Postgres, ITEM, BY_ID);
    let (other, topic) = (shop.database.config_name("OTHER"), format!("{}.other", shop.topic));
    shop.sql(&format!("CREATE TABLE {other} (ID INTEGER PRIMARY KEY)"));
    shop.kafka.create_topic(&topic, 1, &[]);
    shop.configure(&format!("{BY_ID}{NEVER}routes.other = '{topic}'"));
    let config =
        shop.sidecar.read_config().replace("tables = [", &format!("tables = ['{other}', "));
    shop.sidecar.write("outbox-relay.toml", config);
    shop.drain();
    ["ITEM", &other].iter().for_each(|table| shop.sql(&format!("VACUUM FULL {table}")));
    assert_has(&shop.refusal(), &[&format!(".item, {other}"), "outbox-relay snapshot items`"]);
    shop.insert_items(0..1);
    shop.sql(&format!("INSERT INTO {other} VALUES (1)"));
    shop.sidecar.succeed(&["accept-gap", "items"]);
    assert_eq!((shop.drain().len(), shop.kafka.read_all(&topic).len()), (1, 1));
}

#[test]
fn ids_that_go_back_while_the_feed_is_stopped_are_a_further_gap() {
    let shop = Shop::new(Way::Postgres, ITEM, &format!("{BY_ID}{NEVER}"));
    shop.drain();
    shop.insert_items(1..6);
    shop.drain();
    shop.sql("VACUUM FULL ITEM");
    assert_has(&shop.refusal(), &["rewritten"]);
    shop.sql("DELETE FROM ITEM WHERE ID > 2");
    assert_has(&shop.refusal(), &["no longer has the highest id"]);
    shop.insert("ID, NAME", (3..8).map(|id| format!("{id}, 'new'")));
    shop.sidecar.succeed(&["accept-gap", "items"]);
    shop.drain();
    assert_eq!(shop.names().values().filter(|name| *name == "new").count(), 5);
}

#[test]
fn ids_that_go_back_before_any_row_was_published_are_a_gap() {
    let shop = Shop::new(Way::Postgres, ITEM, &format!("{BY_ID}{NEVER}"));
    shop.insert_items(10..13);
    shop.drain();
    shop.sql("DELETE FROM ITEM");
    shop.insert_items(1..3);
    assert_has(&shop.refusal(), &["no longer has the highest id"]);
}

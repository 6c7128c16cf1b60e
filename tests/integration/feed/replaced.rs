//! Topics and tables that are replaced or reshaped under a running feed.

use std::collections::{BTreeMap, BTreeSet};

use outbox_tests::{
    rigs::{PATIENCE, wait_until},
    scenario::block_on,
};
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions};

use super::fixture::{ITEM, ONE_COPY, POLLED, Shop, Way, assert_has};

#[test]
fn topic_that_is_created_again_gets_the_whole_table_again() {
    let shop = Shop::new(Way::Sqlite, ITEM, POLLED);
    shop.insert_items(0..30);
    let _relay = shop.start();
    shop.await_name(29, "item 29");
    shop.kafka.delete_topic(&shop.topic);
    shop.kafka.create_topic(&shop.topic, 2, &[("cleanup.policy", "compact")]);
    shop.insert_items(30..31);
    wait_until("every row", PATIENCE, || shop.names().len() == 31);
}

#[test]
fn keys_stay_in_their_partitions_when_more_are_added() {
    let shop = Shop::new(Way::Sqlite, ITEM, ONE_COPY);
    shop.insert_items(0..40);
    shop.drain();
    let admin: AdminClient<_> = shop.kafka.client_config().create().unwrap();
    block_on(admin.create_partitions(&[NewPartitions::new(&shop.topic, 7)], &AdminOptions::new()))
        .unwrap()[0]
        .clone()
        .unwrap();
    shop.sql("DELETE FROM ITEM WHERE ID >= 20");
    shop.sidecar.succeed(&["snapshot", "items"]);
    let mut partitions = BTreeMap::<_, BTreeSet<_>>::new();
    shop.drain()
        .into_iter()
        .for_each(|record| _ = partitions.entry(record.key).or_default().insert(record.partition));
    assert!(partitions.values().all(|it| it.len() == 1), "{partitions:?}");
    assert_eq!((shop.records().len(), shop.names().len()), (80, 20));
}

#[test]
fn table_that_is_truncated_and_filled_past_its_highest_id_is_copied_again() {
    let shop = Shop::new(Way::Postgres, ITEM, "changes = 'id'");
    shop.insert_items(1..3);
    shop.drain();
    shop.sql("TRUNCATE ITEM");
    shop.insert("ID, NAME", (2..5).map(|id| format!("{id}, 'new'")));
    shop.drain();
    assert_eq!(shop.names(), [2, 3, 4].map(|id| (id, "new".into())).into());
}

#[test]
fn table_that_is_truncated_under_a_running_feed_is_copied_again_without_a_stop() {
    let shop = Shop::new(Way::Postgres, ITEM, "changes = 'id'\npoll_interval = '100ms'");
    shop.insert_items(1..9);
    let relay = shop.start();
    shop.await_name(8, "item 8");
    let writer = shop.database.session();
    writer.begin();
    for statement in ["TRUNCATE ITEM", "INSERT INTO ITEM (ID, NAME) VALUES (1, 'new')"] {
        writer.execute(&shop.statement(statement), &[]);
    }
    writer.commit();
    wait_until("the new copy", PATIENCE, || shop.names() == [(1, "new".into())].into());
    let log = relay.process().log();
    assert!(log.contains("was emptied") && !log.contains("accept-gap"), "{log}");
}

super::through!([native, odbc]: polled_file_that_is_cleared_restored_or_created_again_is_copied_again);

fn polled_file_that_is_cleared_restored_or_created_again_is_copied_again(way: Way) {
    let shop = Shop::new(way, ITEM, POLLED);
    let assert_copies = |id: u64| {
        shop.sql(&format!("INSERT INTO ITEM VALUES ({id}, 'old', '2020-01-01 00:00:00')"));
        shop.drain();
        assert_eq!(shop.names(), [(id, "old".into())].into());
    };
    shop.insert_items(0..3);
    shop.drain();
    shop.command("RGZPFM FILE(LIBRARY/ITEM)");
    assert_eq!(shop.drain().len(), 3);
    shop.command("CLRPFM FILE(LIBRARY/ITEM)");
    assert_copies(7);
    for (id, fact) in [(8, "RESTORED TABLE"), (9, "CREATED TABLE")] {
        shop.sql("DELETE FROM ITEM");
        shop.pretend(fact, "2026-03-02 09:15:00");
        assert_copies(id);
    }
}

#[test]
fn polled_sqlite_table_that_is_created_again_is_copied_again() {
    let shop = Shop::new(Way::Sqlite, ITEM, POLLED);
    shop.insert_items(0..3);
    shop.drain();
    shop.sql("DROP TABLE ITEM");
    shop.sql(&format!("CREATE TABLE ITEM ({ITEM})"));
    shop.sql("INSERT INTO ITEM VALUES (7, 'old', '2020-01-01 00:00:00')");
    shop.drain();
    assert_eq!(shop.names(), [(7, "old".into())].into());
}

#[test]
fn fewer_decimal_places_stop_the_feed() {
    let shop = Shop::new(Way::Postgres, "ID INTEGER PRIMARY KEY, PRICE NUMERIC(9, 4)", ONE_COPY);
    shop.drain();
    shop.sql("ALTER TABLE ITEM ALTER PRICE TYPE NUMERIC(9, 2)");
    assert_has(&shop.refusal(), &["fewer decimal places"]);
}

#[test]
fn snapshot_does_not_accept_a_protected_column_under_a_new_name() {
    let rule = "routes.other = 'TOPIC.other'\nprotect = [{ path = '$.NAME', action = 'mask' }]";
    let shop = Shop::new(Way::Sqlite, ITEM, ONE_COPY);
    shop.sql("CREATE TABLE OTHER (ID INTEGER PRIMARY KEY, NAME TEXT)");
    shop.configure(&format!("{ONE_COPY}{rule}"));
    shop.sidecar.write(
        "outbox-relay.toml",
        shop.sidecar.read_config().replace("tables = [", "tables = ['OTHER', "),
    );
    shop.kafka.create_topic(&format!("{}.other", shop.topic), 1, &[]);
    shop.insert_items(0..1);
    shop.drain();
    shop.sql("ALTER TABLE ITEM RENAME NAME TO LABEL");
    shop.sidecar.succeed(&["snapshot", "items"]);
    assert_has(&shop.refusal(), &["protected column NAME", "add a rule for LABEL"]);
    assert!(shop.records().iter().all(|record| !record.text().contains("item 0")));
}

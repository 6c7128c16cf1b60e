use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use outbox_tests::rigs::{KafkaRecord, PATIENCE, wait_until};

use super::fixture::*;

super::through!([postgres, sqlite, native, odbc]:
    composite_key_resumes_at_every_row_in_the_databases_own_order,
    repeated_snapshot_sends_tombstones_and_new_event_ids,
    long_rows_among_short_ones_all_arrive,
);
super::through!([postgres, native]:
    kill_resumes_at_the_last_acknowledged_chunk,
    key_ranges_are_read_at_once_and_each_row_once,
);
super::through!([native, odbc]: locked_row_is_awaited_and_never_passed_over);

fn composite_key_resumes_at_every_row_in_the_databases_own_order(way: Way) {
    let collation = match way {
        Way::Postgres => "COLLATE \"und-x-icu\"",
        Way::Sqlite => "COLLATE NOCASE",
        _ => "",
    };
    let columns = format!(
        "CODE VARCHAR(9) {collation} NOT NULL, PRICE DECIMAL(9, 2) NOT NULL, DAY DATE NOT NULL, PRIMARY KEY (CODE, PRICE, DAY)"
    );
    let shop = Shop::new(way, &columns, &format!("{ONE_COPY}batch_rows = 1"));
    let mut rows = Vec::new();
    for code in ["a", "B", "c", "Z9", "é", "O''Neil", "", "10", "9"] {
        rows.extend(
            [
                "-0.05, '2026-01-02'",
                "9.5, '2026-01-02'",
                "9.5, '1999-12-31'",
                "10.25, '2026-01-02'",
            ]
            .map(|rest| format!("'{code}', {rest}")),
        );
    }
    shop.insert("CODE, PRICE, DAY", rows);
    let records = shop.drain();
    assert_eq!((records.len(), shop.copy().len()), (36, 36));
    assert!(
        records
            .iter()
            .any(|it| it.key.to_uppercase()
                == r#"{"CODE":"O'NEIL","PRICE":-0.05,"DAY":"2026-01-02"}"#)
    );
    assert_eq!(shop.drain(), records, "a second run has nothing to send");
}

fn kill_resumes_at_the_last_acknowledged_chunk(way: Way) {
    for delivery in ["", EXACTLY_ONCE] {
        let shop =
            Shop::new(way, ITEM, &format!("{ONE_COPY}{delivery}snapshot_rows_per_second = 200"));
        shop.insert_items(0..600);
        let relay = shop.start();
        shop.kafka.wait_for(&shop.topic, 200);
        relay.process().kill();
        let records = shop.drain();
        let ids = BTreeSet::from_iter(records.iter().map(|it| it.header("eventId").unwrap()));
        assert_eq!((shop.copy().len(), ids.len()), (600, 600), "a repeat keeps its event id");
        assert!(records.len() <= if delivery.is_empty() { 720 } else { 600 }, "{}", records.len());
    }
}

fn key_ranges_are_read_at_once_and_each_row_once(way: Way) {
    let shop = Shop::new(way, ITEM, &format!("{ONE_COPY}snapshot_readers = 4\nbatch_rows = 400"));
    shop.insert_items(0..4_100);
    let records = shop.drain();
    assert_eq!((records.len(), shop.copy().len()), (4_100, 4_100));
    let is_early =
        |it: &&KafkaRecord| it.header("position").unwrap().parse::<u64>().unwrap() <= 400;
    let quarters = BTreeSet::from_iter(
        records.iter().filter(is_early).map(|it| row(it)["ID"].as_u64().unwrap() / 1_025),
    );
    assert_eq!(quarters.len(), 4, "the first chunk has rows of each range");
}

fn repeated_snapshot_sends_tombstones_and_new_event_ids(way: Way) {
    let shop = Shop::new(way, ITEM, &format!("{POLLED}snapshot_rows_per_second = 40"));
    shop.insert_items(0..100);
    let first = shop.drain();
    shop.sql("DELETE FROM ITEM WHERE ID IN (3, 50)");
    let relay = shop.start();
    await_feed(&relay, |feed| feed["state"] == "relaying");
    let command = shop.sidecar.start(&["snapshot", "items", "item", "--wait"]);
    await_feed(&relay, |feed| feed["snapshot"]["copied_rows"].as_u64() > Some(5));
    shop.sql("UPDATE ITEM SET NAME = 'changed', CHGTS = NOW WHERE ID IN (1, 99)");
    assert_eq!(command.wait().code, Some(0));
    shop.await_name(1, "changed");
    let (names, records) = (shop.names(), shop.records());
    assert_eq!((names.len(), &*names[&99], names.get(&3)), (98, "changed", None));
    let tombstones = Vec::from_iter(
        records.iter().filter(|it| it.is_tombstone).map(|it| it.header("operation")),
    );
    assert_eq!(tombstones, [Some("delete"); 2]);
    let ids = BTreeSet::from_iter(records.iter().map(|it| it.header("eventId").unwrap()));
    assert_eq!(ids.len(), records.len());
    assert!(records.len() >= first.len() + 100);
}

fn long_rows_among_short_ones_all_arrive(way: Way) {
    let kind = if matches!(way, Way::Native | Way::Odbc) { "CLOB(2M)" } else { "TEXT" };
    let shop = Shop::new(
        way,
        &format!("ID INTEGER NOT NULL PRIMARY KEY, NAME {kind}"),
        &format!("{ONE_COPY}max_payload_bytes = 400000"),
    );
    let length = |id: u64| [5, 3_000, 0, 300_000, 70, 500_000, 9][id as usize];
    for id in 0..7 {
        shop.session.execute(
            &shop.statement(&format!("INSERT INTO ITEM VALUES ({id}, ?)")),
            &[&"x".repeat(length(id))],
        );
    }
    assert_has(&shop.refusal(), &[r#"{"ID":5}"#, "max_payload_bytes"]);
    assert_eq!(shop.names().len(), 5, "the rows before it are published, and none after it");
    shop.configure(ONE_COPY);
    assert_eq!(shop.drain().len(), 7);
    assert!(shop.names().into_iter().all(|(id, name)| name.len() == length(id)));
}

fn locked_row_is_awaited_and_never_passed_over(way: Way) {
    let shop = Shop::new(way, ITEM, &format!("{ONE_COPY}batch_rows = 2"));
    shop.insert_items(0..10);
    let writer = shop.database.session();
    writer.begin();
    writer.execute(&shop.statement("UPDATE ITEM SET NAME = 'uncommitted' WHERE ID = 5"), &[]);
    let relay = shop.start();
    await_stall(&relay, "reading");
    assert!(shop.names().keys().all(|id| *id < 5));
    writer.rollback();
    wait_until("every row", PATIENCE, || shop.names().len() == 10);
    assert_eq!((shop.records().len(), &*shop.names()[&5]), (10, "item 5"));
}

#[test]
fn limit_on_rows_a_second_holds_and_the_status_shows_the_time_left() {
    let shop = Shop::new(Way::Postgres, ITEM, &format!("{ONE_COPY}snapshot_rows_per_second = 100"));
    shop.insert_items(0..800);
    let (began_at, relay) = (Instant::now(), shop.start());
    let feed = await_feed(&relay, |feed| feed["snapshot"]["seconds_left"].is_u64());
    assert_eq!(feed["snapshot"]["estimated_rows"], 800);
    wait_until("status to show it", PATIENCE, || {
        shop.sidecar.succeed(&["status"]).contains("of about 800 rows, ")
    });
    assert_has(&relay.get("/metrics").1, &["outbox_relay_feed_snapshot_rows_left{feed=\"items\"}"]);
    await_feed(&relay, |feed| feed["published"] == 800 && feed["snapshot"].is_null());
    assert!(began_at.elapsed() > Duration::from_millis(7_500));
}

#[test]
fn table_that_the_user_may_not_read_whole_is_an_error_and_not_empty() {
    let shop = Shop::new(Way::Postgres, ITEM, ONE_COPY);
    shop.insert_items(0..3);
    let (schema, role) =
        (shop.database.schema().unwrap(), format!("reader_{}", shop.database.schema().unwrap()));
    shop.sql(&format!(
        "CREATE ROLE {role} LOGIN PASSWORD 'p'; GRANT USAGE ON SCHEMA {schema} TO {role}"
    ));
    shop.sql(&format!(
        "GRANT ALL ON ALL TABLES IN SCHEMA {schema} TO {role}; REVOKE ALL ON ITEM FROM {role}"
    ));
    let as_reader = |keys: &str| {
        shop.configure(keys);
        let login = format!("[database]\nuser = '{role}'\npassword = 'p'\n");
        shop.sidecar
            .write("outbox-relay.toml", shop.sidecar.read_config().replace("[database]\n", &login));
        shop.refusal()
    };
    assert_has(&as_reader(ONE_COPY), &["GRANT SELECT ON"]);
    shop.sql(&format!("GRANT SELECT (ID, NAME, CHGTS) ON ITEM TO {role}"));
    assert_has(&as_reader(POLLED), &["GRANT SELECT (xmin) ON"]);
    shop.sql(&format!("GRANT SELECT (xmin) ON ITEM TO {role}"));
    assert_has(&as_reader(POLLED), &["pg_read_all_stats", "fixed_lag"]);
    shop.sql("ALTER TABLE ITEM ENABLE ROW LEVEL SECURITY");
    assert_has(&as_reader(ONE_COPY), &["BYPASSRLS"]);
    assert_eq!(shop.records(), []);
}

#[test]
fn row_that_the_topic_refuses_stops_the_feed_until_the_topic_takes_it() {
    let shop = Shop::new(Way::Postgres, "ID INTEGER PRIMARY KEY, NAME TEXT", ONE_COPY);
    shop.kafka.alter_topic(&shop.topic, &[("max.message.bytes", "20000")]);
    shop.insert_items(0..40);
    shop.sql("UPDATE ITEM SET NAME = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 3000) n) WHERE ID = 17");
    let relay = shop.start();
    assert_has(&await_stall(&relay, r#"refuses the row {"id":17}"#), &["max.message.bytes"]);
    assert!((0..17).all(|id| shop.names().contains_key(&id)) && !shop.names().contains_key(&17));
    shop.kafka.alter_topic(&shop.topic, &[("max.message.bytes", "1000000")]);
    wait_until("every row", PATIENCE, || shop.names().len() == 40);
}

//! Another team's topic: partial updates, other event types, envelopes and tombstones.

use outbox_relay::{Absent, OnTombstone};
use outbox_tests::rigs::{Engine, KafkaRecord};

use super::{
    fixture::{Shop, keyed, record, tombstone},
    on_all,
};

on_all!(
    absent_field_leaves_its_column_alone,
    record_without_a_mapped_field_changes_nothing,
    tombstone_deletes_only_where_that_is_asked_for,
    link_table_gets_each_pair_once,
    example_of_the_manual_leaves_the_right_rows,
);

fn items(engine: Engine) -> Shop<'static> {
    let shop = Shop::new(engine, 1);
    shop.run(
        "CREATE TABLE {ITEMS} (ID INTEGER NOT NULL PRIMARY KEY, NAME VARCHAR(9) NOT NULL, \
         PRICE DECIMAL(5, 1), STOCK INTEGER DEFAULT 7)",
    );
    shop
}

const COLUMNS: [&str; 4] = ["id", "name", "price", "stock"];
const ITEMS: &str = "SELECT * FROM {ITEMS} ORDER BY ID";

fn absent_field_leaves_its_column_alone(engine: Engine) {
    let shop = items(engine);
    shop.send([
        r#"{"id":1,"name":"bolt","price":9.5,"stock":3}"#,
        r#"{"id":1,"stock":2}"#,
        r#"{"id":2,"name":"nut"}"#,
        r#"{"id":3,"name":"pin","price":1.5,"stock":1}"#,
        r#"{"id":3,"price":null,"stock":null}"#,
        r#"{"id":4,"stock":1}"#,
        r#"{"id":1,"name":null}"#,
    ]);
    shop.drain(shop.upsert("ITEMS", &COLUMNS));
    assert_eq!(shop.rows(ITEMS), ["1|bolt|9.5|2", "2|nut|null|7", "3|pin|null|null"]);
    shop.assert_verdicts(&[
        "5 unfit-value: the value for name is absent, and a new row needs one",
        "6 unfit-value: the value for name is absent or null",
    ]);

    shop.send([r#"{"id":1,"name":"bolt"}"#]);
    shop.drain(shop.upsert("ITEMS", &COLUMNS).absent(Absent::Null));
    assert_eq!(shop.rows(ITEMS)[0], "1|bolt|null|null");
}

fn record_without_a_mapped_field_changes_nothing(engine: Engine) {
    let shop = items(engine);
    let envelope = r#"{"schema":{"type":"struct"},"payload":{"name":"bolt","price":9.5}}"#;
    let values =
        [envelope, r#"{"reason":"late"}"#, r#""{\"price\":1}""#, "null", "<price>1</price>"];
    shop.produce(&values.map(|value| keyed("1", value)));
    let inbox = shop.inbox("ITEMS").column("ID", "{key}").key_column("ID");
    shop.drain(inbox.column("NAME", "name").column("PRICE", "price").absent(Absent::Null));
    assert_eq!(shop.rows(ITEMS), ["1|bolt|9.5|7"]);
    shop.assert_verdicts(&[
        "1 no-mapped-field: the value has none of the mapped fields",
        "2 no-mapped-field: the value is JSON inside a string",
        "3 no-mapped-field: the value is JSON's null",
        "4 invalid-json: the value is not JSON: it seems to be XML",
    ]);
}

fn tombstone_deletes_only_where_that_is_asked_for(engine: Engine) {
    let shop = items(engine);
    let inbox =
        shop.inbox("ITEMS").column("ID", "{key:$.id}").key_column("ID").column("NAME", "name");
    let [one, two] = [r#"{"id":1}"#, r#"{"id":2}"#];
    shop.produce(&[
        keyed(one, r#"{"name":"bolt"}"#),
        keyed(two, r#"{"name":"nut"}"#),
        tombstone(one),
    ]);
    shop.drain(inbox.clone());
    assert!(shop.dead_letters()[0].is_tombstone);

    shop.produce(&[tombstone(one)]);
    assert_eq!(shop.drain(inbox.clone().on_tombstone(OnTombstone::Ignore)).filtered, 1);
    assert_eq!(shop.rows(ITEMS).len(), 2);

    shop.produce(&[tombstone(one), tombstone(one), keyed(two, ""), tombstone("{}")]);
    shop.drain(inbox.on_tombstone(OnTombstone::Delete).event_types(["Item"]));
    assert_eq!(shop.rows(ITEMS), ["2|nut|null|7"]);
    shop.assert_verdicts(&[
        "2 tombstone: the record is a tombstone",
        "6 invalid-json: the value is empty",
        "7 unfit-value: the value for id is absent or null",
    ]);
}

#[test]
fn procedure_receives_a_tombstone_as_nulls() {
    let shop = Shop::new(Engine::Postgres, 1);
    shop.run("CREATE TABLE {CALLS} (K TEXT, V TEXT)");
    shop.run("CREATE PROCEDURE {NOTE} (K TEXT, V TEXT) LANGUAGE sql AS 'INSERT INTO {CALLS} VALUES (K, V)'");
    shop.produce(&[keyed("A", "1"), tombstone("B")]);
    let inbox = shop.bare_inbox().procedure(shop.database.config_name("NOTE"));
    shop.drain(inbox.argument("{key}").argument("{payload}").on_tombstone(OnTombstone::Delete));
    assert_eq!(shop.rows("SELECT * FROM {CALLS} ORDER BY K"), ["A|1", "B|null"]);
}

fn link_table_gets_each_pair_once(engine: Engine) {
    let shop = Shop::new(engine, 1);
    shop.run("CREATE TABLE {LINKS} (A INTEGER NOT NULL, B INTEGER NOT NULL, PRIMARY KEY (A, B))");
    shop.send([r#"{"a":1,"b":2}"#, r#"{"a":1,"b":3}"#, r#"{"a":1,"b":2}"#]);
    assert_eq!(shop.drain(shop.upsert("LINKS", &["a", "b"]).key_column("b")).applied, 3);
    assert_eq!(shop.rows("SELECT * FROM {LINKS} ORDER BY B"), ["1|2", "1|3"]);
}

/// The table, the settings, the records and the result are all read from the manual.
fn example_of_the_manual_leaves_the_right_rows(engine: Engine) {
    let manual = include_str!("../../../docs/inbox.md");
    let example = manual
        .split_once("## A worked example")
        .unwrap()
        .1
        .replace("ORDERLIB.PAYMENTS", "{PAYMENTS}");
    let blocks = Vec::from_iter(
        example.split("```").skip(1).step_by(2).map(|it| it.split_once('\n').unwrap().1),
    );
    let shop = Shop::new(engine, 1);
    shop.produce(&Vec::from_iter(blocks[0].lines().skip(1).map(|line| {
        let [key, kind, value] = Vec::from_iter(line.split_whitespace())[..] else {
            panic!("{line}")
        };
        let is_tombstone = value == "(none)";
        let headers: &[_] = if is_tombstone { &[] } else { &[("kind", kind)] };
        KafkaRecord { key: key.into(), is_tombstone, ..record(0, headers, value) }
    })));
    shop.run(blocks[1].trim_end().trim_end_matches(';'));
    let sidecar = shop.sidecar(
        &blocks[2][blocks[2].find("table =").unwrap()..].replace("\"{PAYMENTS}\"", "'{PAYMENTS}'"),
    );
    sidecar.succeed(&["init", "--apply"]);
    sidecar.succeed(&["run", "--until-empty"]);

    let rows =
        blocks[3].lines().skip(1).map(|line| Vec::from_iter(line.split_whitespace()).join("|"));
    assert_eq!(shop.rows("SELECT * FROM {PAYMENTS} ORDER BY 1"), Vec::from_iter(rows));
    shop.assert_verdicts(&[]);
}

#[test]
fn ids_and_the_type_come_from_where_the_settings_say() {
    let shop = Shop::new(Engine::Postgres, 1);
    let event = |headers: &[_], id| KafkaRecord {
        key: r#"{"CUSTNO":7}"#.into(),
        ..record(0, headers, format!(r#"{{"id":"{id}"}}"#))
    };
    let paid = [("Kind", "Payment"), ("trace", "T-1")];
    shop.produce(&[
        event(&paid, "E-1"),
        event(&[("kind", "Refund")], "E-2"),
        event(&[], "E-3"),
        event(&paid, "E-1"),
    ]);
    let inbox = shop.inbox("INBOXEVT").event_id("$.id").event_type("{header:kind}");
    let inbox = inbox.aggregate_id("{key:$.CUSTNO}").correlation_id("{header:trace}");
    let status = shop.drain(inbox.event_types(["Payment"]));
    assert_eq!((status.applied, status.filtered, status.repeats), (1, 1, 1));
    let ids = "SELECT EVENT_ID, EVENT_TYPE, AGGREGATE_ID, CORRELATION_ID FROM {INBOXEVT}";
    assert_eq!(shop.rows(ids), ["E-1|Payment|7|T-1"]);
    shop.assert_verdicts(&["2 unknown-event-type: the record has no event type"]);
}

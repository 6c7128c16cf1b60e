//! The commands for an inbox's dead letters.

use outbox_tests::{
    rigs::{Engine, PATIENCE, wait_until},
    sidecar::Sidecar,
};
use serde_json::Value;

use super::{
    fixture::{Shop, keyed},
    on_all,
};

on_all!(
    retry_never_undoes_a_later_record_unless_it_is_forced,
    later_record_for_the_row_overtakes_each_copy_whatever_its_kafka_key
);

fn words(command: &str) -> Vec<&str> {
    std::iter::once("dead-letters").chain(command.split(' ')).collect()
}

/// Each as `id offset state`.
fn listed(sidecar: &Sidecar) -> Vec<String> {
    let list = sidecar.succeed(&words("list --include-resolved --json"));
    let list: Value = serde_json::from_str(&list).unwrap();
    let line =
        |it: &Value| format!("{} {} {}", it["id"], it["offset"], it["state"].as_str().unwrap());
    list["dead_letters"].as_array().unwrap().iter().map(line).collect()
}

fn retry_never_undoes_a_later_record_unless_it_is_forced(engine: Engine) {
    let shop = Shop::new(engine, 1);
    shop.run("CREATE TABLE {PRICES} (ID VARCHAR(9) NOT NULL PRIMARY KEY, PRICE INTEGER)");
    let keys =
        "table = '{PRICES}'\nkey_columns = ['ID']\ncolumns = { ID = '{key}', PRICE = '$.price' }";
    let sidecar = shop.sidecar(keys);
    sidecar.succeed(&["init", "--apply"]);
    let price = |key, price: i32| keyed(key, format!(r#"{{"cost":{price}}}"#));
    shop.produce(&[price("A", 1), price("B", 2), price("C", 3), price("C", 4), price("D", 5)]);
    let relay = sidecar.start(&["run"]);
    let await_count = |name: &str, count: u64| {
        wait_until(name, PATIENCE, || relay.status()["inboxes"][0][name] == count);
    };
    await_count("dead_lettered", 5);
    shop.produce(&[keyed("B", r#"{"price":20}"#)]);
    await_count("applied", 1);
    let shown = sidecar.succeed(&words("show 2"));
    assert!(shown.contains("open, overtaken") && shown.contains("no-mapped-field"), "{shown}");
    assert!(sidecar.run(&words("retry 1")).stderr.contains("is still refused"));

    let mended = shop.sidecar(&keys.replace("$.price", "$.cost"));
    let prices = || shop.rows("SELECT * FROM {PRICES} ORDER BY ID");
    assert_eq!(mended.succeed(&words("discard 5")), "Discarded 1 dead letter.\n");
    // The topic's retention has passed, so the copies on the dead-letter topic are used.
    shop.kafka.trim(&shop.topic, 0, 3);
    let retried = mended.run(&words("retry --all"));
    assert!(retried.code == Some(1) && retried.stderr.contains("--force"), "{retried:?}");
    assert_eq!(prices(), ["A|1", "B|20", "C|4"]);
    assert_eq!(
        listed(&mended),
        ["1 0 retried", "2 1 open", "3 2 retried", "4 3 retried", "5 4 discarded"]
    );

    mended.succeed(&words("retry 2 --force"));
    assert_eq!(prices(), ["A|1", "B|2", "C|4"]);
    assert_eq!(mended.run(&words("retry 2 --force")).code, Some(1));
    assert_eq!(relay.stop().code, Some(0));
}

#[test]
fn retried_record_overtakes_an_earlier_dead_letter() {
    let shop = Shop::new(Engine::Postgres, 1);
    shop.run("CREATE TABLE {NAMES} (ID TEXT PRIMARY KEY, NAME VARCHAR(2))");
    let sidecar = shop.sidecar(
        "table = '{NAMES}'\nkey_columns = ['ID']\ncolumns = { ID = '{key}', NAME = '$.name' }",
    );
    sidecar.succeed(&["init", "--apply"]);
    shop.produce(&[keyed("A", r#"{"name":"old"}"#), keyed("A", r#"{"name":"new"}"#)]);
    sidecar.succeed(&["run", "--until-empty"]);
    shop.run("ALTER TABLE {NAMES} ALTER NAME TYPE TEXT");

    sidecar.succeed(&words("retry 2"));

    assert!(sidecar.run(&words("retry 1")).stderr.contains("a later record with the same key"));
    assert_eq!(shop.rows("SELECT NAME FROM {NAMES}"), ["new"]);
}

fn later_record_for_the_row_overtakes_each_copy_whatever_its_kafka_key(engine: Engine) {
    let shop = Shop::new(engine, 1);
    shop.run("CREATE TABLE {COUNTS} (ID INTEGER NOT NULL PRIMARY KEY, N INTEGER)");
    let sidecar = shop
        .sidecar("table = '{COUNTS}'\nkey_columns = ['ID']\ncolumns = { ID = '$.id', N = '$.n' }");
    sidecar.succeed(&["init", "--apply"]);
    let old = keyed("E-1", r#"{"eventId":"E-1","id":1,"n":0.5}"#);
    let other = keyed("E-3", r#"{"eventId":"E-3","id":2,"n":0.5}"#);
    shop.produce(&[old.clone(), other, keyed("E-2", r#"{"eventId":"E-2","id":1,"n":2}"#), old]);
    sidecar.succeed(&["run", "--until-empty"]);
    let list: Value = serde_json::from_str(&sidecar.succeed(&words("list --json"))).unwrap();
    assert_eq!(
        [0, 1, 2].map(|at| list["dead_letters"][at]["overtaken"] == true),
        [true, false, true]
    );
}

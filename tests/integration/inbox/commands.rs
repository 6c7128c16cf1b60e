//! The program's commands, routes and metrics with an inbox.

use outbox_tests::{
    rigs::{Engine, PATIENCE, wait_until},
    sidecar::Sidecar,
};
use serde_json::{Value, json};

use super::{
    fixture::{Shop, record},
    on_both,
};

on_both!(from_nothing_to_a_lost_offset_and_its_reset);

fn json_of(sidecar: &Sidecar, arguments: &[&str]) -> Value {
    serde_json::from_str(&sidecar.run(arguments).stdout).unwrap()
}

fn problems(sidecar: &Sidecar) -> Vec<String> {
    let report = json_of(sidecar, &["doctor", "--json"]);
    let findings = report["findings"].as_array().unwrap().iter();
    let problems = findings.filter(|finding| finding["verdict"] == "problem");
    problems.map(|it| format!("{} {}", it["check"].as_str().unwrap(), it["detail"])).collect()
}

fn from_nothing_to_a_lost_offset_and_its_reset(engine: Engine) {
    let shop = Shop::new(engine, 2);
    let sidecar = shop.sidecar("table = '{INBOXEVT}'");
    let refused = sidecar.run(&["run"]);
    assert!(refused.code == Some(1) && refused.stderr.contains("init --apply"), "{refused:?}");
    assert!(problems(&sidecar)[0].starts_with("tables "));
    assert!(sidecar.succeed(&["init"]).contains("PROCESSED_AT"));
    sidecar.succeed(&["init", "--apply"]);
    assert_eq!(sidecar.succeed(&["init"]), "-- Nothing is missing.\n");
    assert_eq!(problems(&sidecar), [""; 0]);
    shop.send(["0", "{"]);
    let summary = sidecar.succeed(&["run", "--until-empty"]);
    assert!(summary.starts_with("Consumed 1 event and 1 dead letter"), "{summary}");

    shop.send(["2", "3", "4"]);
    shop.kafka.trim(&shop.topic, 0, 4);
    shop.produce(&[record(1, &[], "10")]);
    let relay = sidecar.start(&["run"]);
    let inbox = || relay.status()["inboxes"][0].clone();
    wait_until("the other partition to flow", PATIENCE, || inbox()["applied"] == 1);
    let (code, why) = relay.get("/readyz");
    let cause = "is stopped: its stored offset is 2, but Kafka has deleted all before 4";
    assert!(code == 503 && why.contains(cause), "{why}");
    assert!(why.contains("outbox-relay reset-offsets --inbox payments --to earliest"), "{why}");
    assert_eq!(relay.get("/livez").0, 200);
    assert!(sidecar.succeed(&["status"]).contains(cause) && problems(&sidecar)[0].contains(cause));
    assert_eq!(json_of(&sidecar, &["status", "--json"])["inboxes"][0]["lag_records"], 1);

    let moves = json!([{ "topic": shop.topic, "partition": 0, "from": 2, "to": 4 }]);
    let reset = ["reset-offsets", "--to", "Earliest", "--json", "--dry-run"];
    assert_eq!(json_of(&sidecar, &reset)["partitions"], moves);
    assert_eq!(json_of(&sidecar, &reset[..4])["partitions"], moves);
    wait_until("the partition to go on", PATIENCE, || inbox()["lag_records"] == 0);
    assert_eq!(
        (shop.payloads(), relay.get("/readyz").0),
        (["0", "10", "4"].map(Into::into).into(), 200)
    );
    let metrics = relay.get("/metrics").1;
    for (name, value) in [("applied_total", 2), ("lag_records", 0), ("assigned_partitions", 2)] {
        let sample = format!("outbox_relay_inbox_{name}{{inbox=\"payments\"}} {value}\n");
        assert!(metrics.contains(&sample), "{metrics}");
    }

    let to = |offset| sidecar.run(&["reset-offsets", "--partition", "1", "--to", offset]).code;
    assert_eq!([to("2"), to("0")], [Some(2), Some(0)]);
    wait_until("the record to be applied again", PATIENCE, || inbox()["applied"] == 3);
    assert_eq!(relay.stop().code, Some(0));
}

#[test]
fn wrong_settings_get_their_cause_and_remedy() {
    let shop = Shop::on(
        outbox_tests::rigs::TestDatabase::new(Engine::Postgres),
        outbox_tests::rigs::Kafka::shared(),
    );
    let cases = [
        ("", "table is not set"),
        ("tabel = 'T'", "table"),
        ("table = 'T'\nprocedure = 'P'", "procedure is set, and so is table"),
        ("table = 'T'\narguments = ['$.a']", "procedure is not"),
        ("table = 'T'\ncolumns.A = '$.a'", "only one of columns and key_columns"),
        ("procedure = 'P'\narguments = ['$.a[*]']", "can name several fields"),
        ("table = 'T'\nbatch_records = 0", "choose from 1 to 2000"),
        ("table = 'T'\nrepeat_window = '0s'", "repeat_window is out of range"),
        ("table = 'T'\nformats.A = 'DDMMYY'", "is no format of a date or time"),
        ("table = 'T'\ndecrypt = ['$.card']", "there are no keys"),
        ("table = 'T'\non_tombstone = 'delete'", "an inbox table has no row to delete"),
        ("procedure = 'P'\narguments = ['$.a']\non_tombstone = 'delete'", "no argument comes from"),
        (
            "table = 'T'\ncolumns = { A = '{key}', B = '$.b' }\nkey_columns = ['A', 'B']\non_tombstone = 'delete'",
            "the key column B does not come from the record's key or a header",
        ),
    ];
    for (keys, cause) in cases {
        let finished = shop.sidecar(keys).run(&["run"]);
        assert!(finished.code == Some(2) && finished.stderr.contains(cause), "{finished:?}");
    }
    let looping =
        shop.sidecar("table = 'T'").env("OUTBOX_INBOX__PAYMENTS__DEAD_LETTER_TOPIC", &shop.topic);
    assert!(looping.run(&["run"]).stderr.contains("is both read and the dead-letter topic"));
}

#[test]
fn newer_layout_is_refused() {
    let shop = Shop::new(Engine::Postgres, 1);
    let sidecar = shop.sidecar("table = '{INBOXEVT}'");
    sidecar.succeed(&["init", "--apply"]);
    shop.run("INSERT INTO {INBOXVER} VALUES (2)");
    assert!(sidecar.run(&["run"]).stderr.contains("says layout 2"));
}

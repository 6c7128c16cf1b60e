use outbox_relay::{AfterDeadLetter, Outbox, SchemaRegistry, Secret, Subjects};
use outbox_tests::{
    rigs::{Apicurio, Engine, FakeRegistry, NewEvent, PATIENCE, read_with_python, wait_until},
    scenario::order,
};
use serde_json::{Value, json};

use super::{desk, order_with};
use crate::desk::{Desk, early_order};

/// Apicurio 2 takes a schema only if it names its draft.
const DRAFT_7: &str = "http://json-schema.org/draft-07/schema#";

fn registry_desk(url: &str, subjects: &str, keys: &str) -> Desk {
    let keys = format!("{keys}\nsubjects = '{subjects}'\n[schema_registry]\nurl = '{url}/'");
    let desk = desk(Engine::Postgres, &keys);
    write_schema(&desk, "1.0", json!({ "n": { "type": "integer" } }));
    desk
}

/// It allows no other properties, so a later version can add optional ones.
fn write_schema(desk: &Desk, version: &str, mut properties: Value) {
    properties["schemaVersion"] = json!({ "type": "string" });
    let schema = json!({
        "$schema": DRAFT_7, "title": desk.topic, "type": "object", "required": ["n"],
        "additionalProperties": false, "properties": properties,
    });
    desk.files.write(&format!("schemas/OrderCreated/{version}.json"), schema.to_string());
}

/// The exit status, and the result for each schema.
fn check(desk: &Desk, flags: &[&str]) -> (Option<i32>, String) {
    let finished = desk.sidecar.run(&[&["schemas", "check", "--json"], flags].concat());
    let report: Value = serde_json::from_str(&finished.stdout).expect(&finished.stderr);
    let fields = report["registry"][0].as_object().unwrap().keys();
    assert_eq!(Vec::from_iter(fields), ["detail", "result", "schema", "subject"]);
    let results = report["registry"].as_array().unwrap().iter();
    (finished.code, Vec::from_iter(results.map(|it| it["result"].as_str().unwrap())).join(" "))
}

fn without_invoices(desk: Desk) -> Desk {
    std::fs::remove_file(desk.files.path().join("schemas/InvoicePosted.1.0.json")).unwrap();
    desk
}

fn schema_ids(desk: &Desk) -> Vec<u64> {
    let id = |value: &[u8]| value[..5].iter().fold(0, |id, byte| id << 8 | u64::from(*byte));
    desk.records().iter().map(|record| id(&record.value)).collect()
}

#[test]
fn pythons_deserializer_reads_schemas_registered_from_the_folder() {
    let registry = Apicurio::shared();
    for subjects in ["topic", "event-type", "topic-event-type"] {
        let desk = registry_desk(&registry.url(), subjects, "");
        write_schema(&desk, "2.0", json!({ "n": { "$ref": "../common.json#/definitions/n" } }));
        desk.files.write("schemas/common.json", r#"{"definitions":{"n":{"type":"integer"}}}"#);
        desk.session.load(&desk.table, [early_order("A", 1), order("A", 2)]);

        desk.text("run --until-empty");

        let subject = match subjects {
            "topic" => format!("{}-value", desk.topic),
            "event-type" => "OrderCreated".into(),
            _ => format!("{}-OrderCreated", desk.topic),
        };
        let id_of = |version| {
            registry.get(&format!("subjects/{subject}/versions/{version}"))["id"].as_u64().unwrap()
        };
        assert_eq!(schema_ids(&desk), [id_of(2), id_of(1)]);
        let read = read_with_python(desk.kafka, &desk.topic, &["--registry", &registry.url()]);
        assert_eq!(
            read,
            [json!({ "schemaVersion": "2.0", "n": 1 }), json!({ "schemaVersion": "1.0", "n": 2 })]
        );
    }
}

#[test]
fn schemas_come_from_the_registry_and_an_outage_only_makes_new_ones_wait() {
    let (registry, desk) = (FakeRegistry::start(), desk(Engine::Postgres, ""));
    registry.register("number", &json!({ "maximum": 9 }), json!([]));
    let reference = json!([{ "name": "number.json", "subject": "number", "version": 1 }]);
    let first = registry.register(
        "OrderCreated",
        &json!({ "properties": { "n": { "$ref": "number.json" } } }),
        reference,
    );
    let outbox = desk.outbox_without_schemas().after_dead_letter(AfterDeadLetter::Continue);
    let relay = desk
        .start(outbox.schema_registry(SchemaRegistry::new(registry.url()), Subjects::EventType));
    desk.session.load(&desk.table, [order("A", 1), order("A", 10), early_order("A", 2)]);
    desk.await_pending(0);
    assert_eq!(desk.dead_letter_states(), ["open schema-violation", "open unknown-schema-version"]);

    let pinned = json!({ "properties": { "schemaVersion": { "const": "2.0" } } });
    registry.register(
        "OrderCreated",
        &json!({ "properties": { "schemaVersion": { "enum": ["1.5"] } } }),
        json!([]),
    );
    let second = registry.register("OrderCreated", &pinned, json!([]));
    let invoice = registry.register("InvoicePosted", &json!({}), json!([]));
    registry.proxy.swallow();
    let unseen = NewEvent { event_type: "InvoicePosted".into(), ..order("C", 5) };
    desk.session.load(&desk.table, [early_order("B", 3), unseen, order("A", 4), order("D", 11)]);
    relay.await_fault("the schema registry can't be reached");
    desk.await_pending(3);
    registry.proxy.cut();
    registry.proxy.pass();
    desk.await_pending(0);

    let mut ids = schema_ids(&desk);
    ids.sort_unstable();
    assert_eq!((ids, desk.dead_letters().len()), (vec![first, first, second, invoice], 3));
}

#[test]
fn a_wrong_url_certificate_or_secret_holds_rows_until_it_is_mended() {
    let (registry, desk) = (FakeRegistry::start(), desk(Engine::Postgres, ""));
    let secure = || SchemaRegistry::new(registry.secure_url()).ca_file(registry.file("ca.pem"));
    let with = |outbox: Outbox, registry| outbox.schema_registry(registry, Subjects::EventType);
    desk.insert(&order("A", 1));
    let wrong_path = SchemaRegistry::new(registry.url().replace("api", "other"));
    desk.start(with(desk.outbox_without_schemas(), wrong_path)).await_fault("HTTP 404");
    let untrusted = SchemaRegistry::new(registry.secure_url()).token(FakeRegistry::TOKEN);
    desk.start(with(desk.outbox(), untrusted)).await_fault("certificate");

    let password = desk.files.write("password", "wrong-password");
    let relay =
        desk.start(with(desk.outbox(), secure().basic_auth("relay", Secret::file(password))));
    assert!(!relay.await_fault("HTTP 401").to_string().contains("wrong-password"));
    desk.files.write("password", format!("{}\n", FakeRegistry::PASSWORD));
    desk.await_pending(0);
    drop(relay);

    let mutual =
        secure().client_certificate(registry.file("client.pem"), registry.file("client.key"));
    for registry in [secure().token(FakeRegistry::TOKEN), mutual] {
        desk.insert(&order("A", 2));
        desk.drain(with(desk.outbox(), registry));
    }
    assert_eq!((desk.records().len(), desk.dead_letters().len()), (3, 0));
}

#[test]
fn an_incompatible_version_fails_the_check_and_its_rows_wait() {
    let registry = Apicurio::shared();
    let desk = without_invoices(registry_desk(&registry.url(), "topic", ""));
    let versions = || registry.get(&format!("subjects/{}-value/versions", desk.topic));
    write_schema(&desk, "2.0", json!({ "n": { "type": "string" } }));
    assert_eq!(check(&desk, &[]), (Some(1), "new-subject not-compared".into()));
    desk.insert(&order("A", 1));
    desk.text("run --until-empty");
    assert_eq!(check(&desk, &[]), (Some(1), "registered incompatible".into()));
    assert_eq!(versions(), json!([1]));

    write_schema(&desk, "2.0", json!({ "n": { "type": "integer", "minimum": 2 } }));
    desk.insert(&early_order("A", 2));
    let relay = desk.sidecar.start(&["run"]);
    wait_until("the refusal", PATIENCE, || relay.get("/readyz").1.contains("HTTP 409"));
    write_schema(&desk, "2.0", json!({ "n": { "type": "integer" }, "note": { "type": "string" } }));
    desk.await_pending(0);
    assert_eq!(
        (desk.records().len(), desk.dead_letters().len(), versions()),
        (2, 0, json!([1, 2]))
    );
}

#[test]
fn a_sample_can_gain_an_optional_field_under_backward_compatibility() {
    let desk = without_invoices(registry_desk(&Apicurio::shared().url(), "topic", ""));
    let sample = include_str!("../../../rpg-samples/schemas/OrderShipped/1.0.json");
    let mut schema: Value = serde_json::from_str(sample).unwrap();
    desk.files.write("schemas/OrderCreated/1.0.json", sample);
    assert_eq!(check(&desk, &["--register"]), (Some(0), "registered".into()));

    schema["properties"]["note"] = json!({ "type": "string" });
    desk.files.write("schemas/OrderCreated/1.1.json", schema.to_string());

    assert_eq!(check(&desk, &[]), (Some(0), "registered compatible".into()));
    assert_eq!(check(&desk, &["--register"]), (Some(0), "registered registered".into()));
}

#[test]
fn a_masked_record_fits_the_schema_that_is_registered_for_it() {
    let (url, rule) =
        (Apicurio::shared().url(), "protect = [{ path = '$.card', action = 'mask', keep = 4 }]");
    let desk = without_invoices(registry_desk(&url, "topic", rule));
    let card = json!({ "type": "string", "pattern": "^[0-9]{13,19}$" });
    write_schema(&desk, "1.0", json!({ "n": { "type": "integer" }, "card": card }));
    let with_card = |aggregate, card| order_with(aggregate, &format!(r#""n":1,"card":"{card}""#));
    desk.session.load(&desk.table, [with_card("A", "4111111111111111"), with_card("B", "4111")]);

    desk.text("run --until-empty");

    let read = read_with_python(desk.kafka, &desk.topic, &["--registry", &url]);
    assert_eq!(read, [json!({ "schemaVersion": "1.0", "n": 1, "card": "************1111" })]);
    assert_eq!(desk.dead_letter_states(), ["open schema-violation"]);
}

#[test]
fn schemas_come_from_a_real_registry_without_a_folder() {
    let (registry, desk) = (Apicurio::shared(), desk(Engine::Postgres, ""));
    let schema = json!({ "$schema": DRAFT_7, "properties": { "n": { "maximum": 9 } } });
    let id = registry.register(&format!("{}-value", desk.topic), &schema);
    desk.session.load(&desk.table, [order("A", 1), order("B", 10)]);

    let outbox = desk.outbox_without_schemas();
    desk.drain(outbox.schema_registry(SchemaRegistry::new(registry.url()), Subjects::Topic));

    assert_eq!(
        (schema_ids(&desk), desk.dead_letter_states()),
        (vec![id], vec!["open schema-violation".into()])
    );
}

#[test]
fn repair_frames_what_it_resends_and_reconcile_itself_registers_nothing() {
    let registry = Apicurio::shared();
    let desk = registry_desk(&registry.url(), "topic", "");
    let subject = format!("{}-value", desk.topic);
    desk.insert(&order("A", 1));
    desk.session.execute(&format!("UPDATE {} SET PROCESSED_AT = LOCALTIMESTAMP", desk.table), &[]);

    desk.fail(1, "reconcile --repair --dry-run");
    assert!(!registry.get("subjects").as_array().unwrap().contains(&json!(subject)));
    desk.fail(1, "reconcile --repair");
    let id = registry.get(&format!("subjects/{subject}/versions/1"))["id"].as_u64().unwrap();
    assert_eq!((schema_ids(&desk), desk.json("reconcile")["rows"].as_u64()), (vec![id], Some(1)));
}

#[test]
fn replay_and_reconcile_stop_while_the_registry_is_down() {
    let registry = FakeRegistry::start();
    let desk = registry_desk(&registry.url(), "event-type", "");
    desk.insert(&order("A", 1));
    desk.text("run --until-empty");
    let config = desk.sidecar.read_config();
    let without_folder = config.lines().filter(|line| !line.starts_with("schemas ="));
    desk.sidecar.write("outbox-relay.toml", Vec::from_iter(without_folder).join("\n"));
    registry.proxy.swallow();
    for command in ["reconcile", "replay --all"] {
        let message = desk.fail(1, command);
        assert!(message.contains("the schema registry can't be reached"), "{message}");
        assert!(!message.contains("can't be published today"), "{message}");
    }
}

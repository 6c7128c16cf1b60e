//! An inbox decrypts only what it is told to, and no message quotes what it has decrypted.

use outbox_relay::{Keyring, Protect, Validation};
use outbox_tests::{
    rigs::{Engine, NewEvent, PATIENCE, wait_until},
    scenario::Scenario,
};
use serde_json::{Value, json};

use super::{
    fixture::{Shop, await_inbox},
    on_all,
};

on_all!(only_named_paths_are_decrypted);

const CARD: &str = "4111111111111111";
const KEY: &str = "abababababababababababababababababababababababababababababababab";

/// A keyring with the key `ours`, and the card as an outbox encrypts it under each of these ids.
fn encrypted<const N: usize>(kids: [&str; N]) -> (Keyring, [String; N]) {
    let from = Scenario::new(Engine::Sqlite);
    let keyring = |kid| Keyring::new().key_file(kid, from.files.write("key", KEY)).unwrap();
    let ciphertexts = kids.map(|kid| {
        from.insert(&NewEvent::new("Paid", "O-1", &json!({ "card": CARD }).to_string()));
        from.drain(
            from.outbox_without_schemas()
                .validation(Validation::JsonOnly)
                .keyring(keyring(kid))
                .protect(Protect::encrypt("$.card", kid)),
        );
        let payload: Value = serde_json::from_slice(&from.records().pop().unwrap().value).unwrap();
        payload["card"].as_str().unwrap().to_owned()
    });
    (keyring("ours"), ciphertexts)
}

fn only_named_paths_are_decrypted(engine: Engine) {
    let (keyring, [ours, copy, theirs]) = encrypted(["ours", "ours", "theirs"]);
    assert_ne!(ours, copy);
    let shop = Shop::new(engine, 1);
    shop.run("CREATE TABLE {CARDS} (ID INTEGER NOT NULL PRIMARY KEY, CARD VARCHAR(300), NOTE VARCHAR(300))");
    let inbox = shop.upsert("CARDS", &["id", "card", "note"]).keyring(keyring);
    let send = |records: &[Value]| shop.send(records.iter().map(Value::to_string));
    send(&[
        json!({ "id": 1, "note": theirs, "unmapped": ours }),
        json!({ "id": 2, "eventId": "E-2", "card": ours, "note": ours }),
        json!({ "id": 2, "eventId": "E-2", "card": copy, "note": copy }),
    ]);
    let relay = shop.start(inbox.clone());
    relay.await_fault("$.card is encrypted with one of this relay's keys");
    await_inbox(&relay, |it| it.applied == 1);
    relay.stop().unwrap();

    assert_eq!(shop.drain(inbox.clone().decrypt(["$.card"])).repeats, 1);
    send(&[json!({ "id": 3, "card": ours })]);
    shop.drain(inbox.decrypt([""; 0]));

    let rows = [format!("1|null|{theirs}"), format!("2|{CARD}|{ours}"), format!("3|{ours}|null")];
    assert_eq!(shop.rows("SELECT * FROM {CARDS} ORDER BY ID"), rows);
}

#[test]
fn error_of_a_procedure_quotes_nothing_whatever_its_state() {
    let (_, [card]) = encrypted(["ours"]);
    let shop = Shop::new(Engine::Postgres, 1);
    shop.run("CREATE TABLE {STATE} (CODE TEXT); INSERT INTO {STATE} VALUES ('')");
    shop.run(
        "CREATE PROCEDURE {PAY} (CARD TEXT) LANGUAGE plpgsql AS $$ DECLARE S TEXT := (SELECT CODE FROM {STATE}); BEGIN \
         IF S = '' THEN EXECUTE 'SELECT c' || CARD; END IF; \
         RAISE EXCEPTION 'card %', CARD USING ERRCODE = S, DETAIL = CARD, HINT = CARD; END $$",
    );
    shop.send([json!({ "card": card }).to_string()]);
    let sidecar = shop.sidecar("procedure = '{PAY}'\narguments = ['$.card']\ndecrypt = ['$.card']\n[key_files]\nours = 'key'");
    sidecar.write("key", KEY);
    sidecar.succeed(&["init", "--apply"]);
    let mut shown = Vec::new();
    for (code, state) in [
        ("", "42703"),
        ("42501", "42501"),
        ("55P03", "55P03"),
        ("08006", "08006"),
        ("28P01", "28P01"),
    ] {
        shop.run(&format!("UPDATE {{STATE}} SET CODE = '{code}'"));
        let relay = sidecar.start(&["run"]);
        wait_until(state, PATIENCE, || relay.get("/readyz").1.contains(state));
        shown.extend(["/readyz", "/status"].map(|route| relay.get(route).1));
        shown.push(relay.stop().stderr);
    }
    shop.run("UPDATE {STATE} SET CODE = 'P0001'");
    shown.push(sidecar.run(&["run", "--until-empty"]).stderr);
    shown.push(sidecar.run(&["dead-letters", "retry", "--all"]).stderr);
    shown.push(sidecar.succeed(&["dead-letters", "show", "1"]));
    shown.push(format!("{:?}", shop.verdicts()));
    assert!(!shown.concat().contains(CARD), "{shown:#?}");
}

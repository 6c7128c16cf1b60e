//! What would fail a business write later is refused before anything is created.

use outbox_tests::rigs::Engine;

use super::{ENGINES, Shop};

#[test]
fn a_key_that_just_fits_is_taken_and_one_character_more_is_not() {
    for engine in ENGINES {
        let shop = Shop::new(engine);
        shop.sql("CREATE TABLE t (a CHAR(20), b DECIMAL(6, 6), c DECIMAL(7, 7), d TEXT, e FLOAT)");

        for (key, cause) in [
            ("a,c", "the key a, c can take a length of 31"),
            ("d", "the key d has no limit on its length"),
            ("e", "whose text can vary"),
        ] {
            let refusal = shop.refuse("t", &format!("--key {key} --apply"), 2);
            assert!(refusal.contains(cause), "{refusal}");
        }
        assert!(!shop.schemas.exists());
        shop.capture("t", "--key a,b --apply");

        shop.sql("INSERT INTO t (a, b) VALUES ('12345678901234567890', -0.999999)");
        let ids = shop.session.column("SELECT AGGREGATE_ID FROM OUTBOXEVT", &[]);
        assert_eq!(ids, ["12345678901234567890/-0.999999"]);
    }
}

#[test]
fn wrong_names_give_the_cause_and_the_remedy() {
    for engine in ENGINES {
        let shop = Shop::new(engine);
        shop.sql("CREATE TABLE t (id INTEGER, name TEXT)");
        shop.sql("CREATE VIEW v AS SELECT id FROM t");
        let long = "a".repeat(43);
        shop.sql(&format!("CREATE TABLE {long} (id INTEGER)"));
        let cases = [
            ("nosuch", "--key id", 1, "there is no table"),
            ("v", "--key id", 1, "not of a view"),
            ("t; DROP TABLE t", "--key id", 2, "is not a usable name"),
            ("outboxevt", "--key event_id", 2, "each event would cause another"),
            ("t", "--key id,", 2, "choose from id, name"),
            ("t", "--key id --columns nam", 2, "--columns names \"nam\""),
            ("t", "--key id --event-prefix ../x", 2, "can't be the start of an event type"),
            ("t", "--key id --schema-version ../1", 2, "is not a version"),
            ("t", "--key id --outbox other", 2, "there is no outbox other"),
            ("t", "--columns id", 2, "--key"),
            (&long, "--key id", 2, "shorten it with --event-prefix"),
        ];
        for (table, options, code, message) in cases {
            let refusal = shop.refuse(table, &format!("{options} --apply"), code);
            assert!(refusal.contains(message), "{engine:?}: {refusal}");
        }
        assert!(!shop.schemas.exists());
    }
}

#[test]
fn an_outbox_that_would_refuse_an_event_gets_no_triggers() {
    let shop = Shop::new(Engine::Postgres);
    shop.sql("CREATE TABLE t (id INTEGER, name VARCHAR(100))");
    let cases = [
        ("ALTER aggregate_id TYPE uuid USING NULL", 1, "is of type uuid"),
        ("ALTER payload TYPE varchar(1000)", 2, "capture less with --columns"),
        ("ALTER event_id TYPE char(32)", 2, "an id is a UUID"),
        ("ADD tenant int NOT NULL", 2, "requires tenant"),
        ("ALTER aggregate_id TYPE bigint USING 0", 2, "has the type INT8"),
    ];
    for (change, code, message) in cases {
        shop.sql(&format!("ALTER TABLE outboxevt {change}"));

        let refusal = shop.refuse("t", "--key id --apply", code);

        assert!(refusal.contains(message), "{refusal}");
        shop.sql("INSERT INTO t VALUES (1, 'x')");
        assert_eq!(shop.event_types(), [""; 0]);
    }
}

#[test]
fn changes_of_one_table_must_share_a_topic() {
    let shop = Shop::new(Engine::Postgres);
    shop.sql("CREATE TABLE t (id INTEGER)");
    let topic = format!("topic = '{}'", shop.topic);
    let config = shop.sidecar.read_config().replace(&topic, "topic = 'shop.{event-type}'");
    shop.sidecar.write("outbox-relay.toml", &config);

    let refusal = shop.refuse("t", "--key id --apply", 2);

    assert!(refusal.contains("a delete can overtake its insert") && !shop.schemas.exists());
    let routes = &refusal[refusal.find("routes =").unwrap()..=refusal.rfind('}').unwrap()];
    shop.sidecar.write("outbox-relay.toml", config + routes);
    shop.capture("t", "--key id --apply");
}

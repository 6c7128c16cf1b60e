//! A bad record goes to the dead-letter topic with its reason, and its neighbours are applied.

use outbox_relay::{State, UnknownSchema};
use outbox_tests::{
    rigs::{Engine, Kafka, Postgres, TestDatabase, Workdir},
    scenario::SCHEMA,
};

use super::{
    fixture::{Shop, await_inbox, record},
    on_both,
};

on_both!(nothing_is_cut_or_rounded, refused_records_are_found_in_a_large_batch);

fn nothing_is_cut_or_rounded(engine: Engine) {
    let shop = Shop::new(engine, 1);
    shop.run(
        "CREATE TABLE {STOCK} (ID INTEGER NOT NULL PRIMARY KEY, NAME VARCHAR(4), QTY SMALLINT, \
         PRICE DECIMAL(5, 2), WEIGHT DOUBLE PRECISION, DUE DATE, SEEN TIMESTAMP)",
    );
    let cases = [
        (r#""name":"fives""#, "name has 5"),
        (r#""name":"four ""#, "name has 5"),
        (r#""name":"a\u0000b""#, "name has a NUL"),
        (r#""qty":32768"#, "qty is out of range"),
        (r#""qty":1.5"#, "qty is no whole number"),
        (r#""qty":true"#, "qty is no number"),
        (r#""price":1.005"#, "price has more than 2 decimal places"),
        (r#""price":1e3"#, "price is out of range"),
        (r#""price":"1,5""#, "price is no number"),
        (r#""weight":0.12345678901234567890"#, "weight has more digits than a float keeps"),
        (r#""due":"2026-03-02T09:15:00""#, "due is no date"),
        (r#""seen":"03/02/2026 09:15""#, "seen is no timestamp"),
        (r#""due":20260302"#, "due is a number, and `formats` does not say"),
        (r#""id":null"#, "id is absent or null"),
    ];
    let good =
        |id| format!(r#"{{"id":{id},"name":"four","qty":-32768,"price":999.990,"weight":0.1}}"#);
    let bad = |field: &str| {
        let other = if field.starts_with(r#""id""#) { "qty" } else { "id" };
        format!(r#"{{"{other}":99,{field}}}"#)
    };
    shop.send((0..).zip(cases).flat_map(|(id, (field, _))| [good(id), bad(field)]));
    shop.drain(shop.upsert("STOCK", &["id", "name", "qty", "price", "weight", "due", "seen"]));

    let kept = (0..cases.len()).map(|id| format!("{id}|four|-32768|999.99|0.1"));
    let rows = shop.rows("SELECT ID, NAME, QTY, PRICE, WEIGHT FROM {STOCK} ORDER BY ID");
    assert_eq!(rows, Vec::from_iter(kept));
    let (verdicts, dead_letters) = (shop.verdicts(), shop.dead_letters());
    assert_eq!(verdicts.len(), cases.len());
    for (at, (field, misfit)) in cases.into_iter().enumerate() {
        let start = format!("{} unfit-value: the value for {misfit}", 2 * at + 1).to_lowercase();
        assert!(verdicts[at].to_lowercase().starts_with(&start), "{}", verdicts[at]);
        assert_eq!(dead_letters[at].text(), bad(field));
    }
}

fn refused_records_are_found_in_a_large_batch(engine: Engine) {
    let shop = Shop::new(engine, 1);
    shop.open_accounts(1);
    let bad = [0, 17, 18, 600, 999];
    shop.send((0..1_000).map(|n| shop.credit("A-0", if bad.contains(&n) { "-9999" } else { "1" })));
    shop.drain(shop.crediting_inbox().batch_records(500));
    assert_eq!(shop.balances(), ["995.00"]);
    let dead_letters = shop.dead_letters();
    let offsets = dead_letters.iter().map(|it| it.header("dlq.offset").unwrap().parse().unwrap());
    assert_eq!(Vec::<i32>::from_iter(offsets), bad);
}

#[test]
fn character_that_the_ccsid_lacks_is_not_substituted() {
    let shop = Shop::new(Engine::Derby, 1);
    shop.run("CREATE TABLE {NAMES} (OLD VARCHAR(9) NOT NULL PRIMARY KEY, EURO VARCHAR(9))");
    for (column, ccsid) in [("OLD", "37"), ("EURO", "1141")] {
        let fact = format!("CCSID {}/NAMES.{column}", shop.database.schema().unwrap());
        shop.session.execute("CALL BRIDGE.PRETEND(?, ?)", &[&fact, ccsid]);
    }
    shop.send([r#"["€","a"]"#, r#"["Zoë","5 €"]"#, r#"["b","Łódź"]"#]);
    shop.drain(shop.inbox("NAMES").column("OLD", "[0]").column("EURO", "[1]").key_column("OLD"));
    assert_eq!(shop.rows("SELECT * FROM {NAMES}"), ["Zoë|5 €"]);
    let lacks = |at, name, ccsid| {
        format!("{at} unfit-value: the value for {name} has a character that CCSID {ccsid} lacks")
    };
    assert_eq!(shop.verdicts(), [lacks(0, "OLD", 37), lacks(2, "EURO", 1141)]);
}

#[test]
fn character_that_only_the_database_refuses_is_a_dead_letter_too() {
    let server = Postgres::shared();
    let shop = Shop::on(server.fresh_database(), Kafka::shared()).with_topics(1);
    shop.run("CREATE DATABASE latin_inbox ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0");
    let connection =
        server.connection_string().replace("Database=postgres", "Database=latin_inbox");
    let (latin, inbox) = (shop.database_at(&connection), shop.bare_inbox().table("INBOXEVT"));
    outbox_tests::scenario::block_on(inbox.create_missing(&latin)).unwrap();
    shop.send([r#""é""#, r#""注文""#, r#""ü""#]);
    let kafka = outbox_relay::Kafka::new(shop.kafka.brokers());
    let builder = outbox_relay::Relay::builder().database(latin).kafka(kafka).inbox(inbox);
    await_inbox(&outbox_tests::scenario::Running::start(builder), |it| it.applied == 2);
    let [verdict] = &shop.verdicts()[..] else { panic!("{:?}", shop.verdicts()) };
    assert!(
        verdict
            .starts_with("1 unfit-value: a value has a character that its column's encoding lacks")
    );
}

#[test]
fn payloads_are_validated_and_a_dead_letter_keeps_its_key_and_headers() {
    let (shop, files) = (Shop::new(Engine::Postgres, 1), Workdir::new("inbox"));
    files.write("Paid/1.json", SCHEMA);
    let paid = |value: &str| record(0, &[("eventType", "Paid"), ("dlq.reason", "old")], value);
    let good = r#"{"schemaVersion":1,"n":1}"#;
    let bad = ["{", "", r#"{"n":1}"#, r#"{"schemaVersion":2}"#, r#"{"schemaVersion":1,"n":"x"}"#];
    shop.produce(&Vec::from_iter(bad.into_iter().chain([good]).map(paid)));
    shop.send([good]);
    shop.drain(shop.inbox("INBOXEVT").schemas(files.path()));
    assert_eq!(shop.payloads(), [good]);
    let dead_letters = shop.dead_letters();
    let reasons = dead_letters.iter().map(|record| record.header("dlq.reason").unwrap());
    assert_eq!(
        Vec::from_iter(reasons).join(" "),
        "invalid-json invalid-json missing-schema-version unknown-schema-version schema-violation unknown-event-type"
    );
    let first = &dead_letters[0];
    let headers =
        ["eventType", "dlq.topic", "dlq.partition", "dlq.value"].map(|it| first.header(it));
    assert_eq!(headers, [Some("Paid"), Some(&*shop.topic), Some("0"), None]);
    assert_eq!((&*first.key, first.text()), ("key", "{"));

    shop.produce(&[paid(r#"{"schemaVersion":3,"n":1}"#), paid(good)]);
    let waiting = shop.inbox("INBOXEVT").schemas(files.path()).unknown_schema(UnknownSchema::Wait);
    let relay = shop.start(waiting);
    relay.await_fault("offset 7 in partition 0");
    files.write("Paid/3.json", SCHEMA);
    await_inbox(&relay, |it| it.applied == 2 && it.state == State::Relaying);
}

#[test]
fn bad_record_waits_for_the_dead_letter_topic_and_shrinks_to_fit_it() {
    let shop = Shop::on(TestDatabase::new(Engine::Postgres), Kafka::shared());
    shop.kafka.create_topic(&shop.topic, 1, &[]);
    let noise = String::from_iter((0..50_000).map(|_| fastrand::alphabetic()));
    shop.send(["1", "small", &noise, "2"]);
    let relay = shop.start(shop.inbox("INBOXEVT"));
    relay.await_fault(&format!("the topic {} does not exist", shop.dead_letter_topic()));
    assert_eq!(shop.payloads(), ["1"]);

    shop.kafka.create_topic(&shop.dead_letter_topic(), 1, &[("max.message.bytes", "10000")]);
    await_inbox(&relay, |it| (it.applied, it.dead_lettered) == (2, 2));
    let pointer = format!(r#"{{"offset":2,"partition":0,"topic":"{}"}}"#, shop.topic);
    let dead_letters = shop.dead_letters();
    assert_eq!(Vec::from_iter(dead_letters.iter().map(|it| it.text())), ["small", &pointer]);
}

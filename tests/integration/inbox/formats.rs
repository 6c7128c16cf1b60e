//! An inbox reads whatever an outbox writes.

use outbox_relay::{Format, Keyring, Protect, SchemaRegistry, Subjects};
use outbox_tests::{
    rigs::{Apicurio, Engine, NewEvent, TestDatabase},
    scenario::Scenario,
};

use super::fixture::{Shop, await_inbox};

const PAYLOAD: &str = r#"{"schemaVersion":"1.0","n":12345678901234567890,"correlationId":"R-1"}"#;

#[test]
fn every_format_gives_the_same_row_and_a_missing_key_is_waited_for() {
    let (from, registry) = (Scenario::new(Engine::Postgres), Apicurio::shared());
    let schema = r#"{"$schema":"http://json-schema.org/draft-07/schema#","properties":{"n":{}}}"#;
    from.files.write("schemas/OrderCreated/1.0.json", schema);
    let key = from.files.write("key", "ab".repeat(32));
    let keys = |kid| Keyring::new().key_file(kid, &key).unwrap();
    let framed =
        || from.outbox().schema_registry(SchemaRegistry::new(registry.url()), Subjects::Topic);
    let outboxes = [
        from.outbox(),
        from.outbox().format(Format::CloudEvents),
        from.outbox().format(Format::CloudEventsStructured),
        framed(),
        framed()
            .format(Format::CloudEvents)
            .keyring(keys("new"))
            .protect(Protect::encrypt("$.n", "new")),
    ];
    let mut expected = Vec::new();
    for outbox in outboxes {
        let event = NewEvent::new("OrderCreated", "O-1", PAYLOAD);
        expected.push(format!("{}|OrderCreated|O-1|R-1|{PAYLOAD}", event.event_id));
        from.insert(&event);
        from.drain(outbox);
    }
    let mut shop = Shop::on(TestDatabase::new(Engine::Postgres), from.kafka);
    shop.topic.clone_from(&from.topic);
    shop.kafka.create_topic(&shop.dead_letter_topic(), 1, &[]);
    let inbox = shop.inbox("INBOXEVT").decrypt(["$.n"]).schemas(from.files.path().join("schemas"));
    let relay = shop.start(inbox.clone().keyring(keys("old")));
    relay.await_fault("there is no key new");
    await_inbox(&relay, |it| it.applied == 4);
    relay.stop().unwrap();
    let wrong = Keyring::new().key_file("new", from.files.write("other", "cd".repeat(32))).unwrap();
    shop.start(inbox.clone().keyring(wrong)).await_fault("the key new does not open");
    shop.drain(inbox.keyring(keys("new")));
    let columns = "EVENT_ID, EVENT_TYPE, AGGREGATE_ID, CORRELATION_ID, PAYLOAD";
    assert_eq!(
        shop.rows(&format!("SELECT {columns} FROM {{INBOXEVT}} ORDER BY INBOX_ID")),
        expected
    );
}

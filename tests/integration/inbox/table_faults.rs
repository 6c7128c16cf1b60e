//! A fault of the table is not a fault of the record.

use outbox_relay::State;
use outbox_tests::{rigs::Engine, scenario::Running};

use super::{
    fixture::{Shop, await_inbox},
    on_all,
};

on_all!(altered_column_is_followed, required_column_is_waited_out);

/// Only PostgreSQL can alter every type in place. Elsewhere a copy takes the table's place.
fn redefine(shop: &Shop<'_>, column: &str) {
    if shop.database.engine() == Engine::Postgres {
        let (name, kind) = column.split_once(' ').unwrap();
        return shop.run(&format!("ALTER TABLE {{ITEMS}} ALTER {name} TYPE {kind}"));
    }
    shop.session.begin();
    shop.run("DROP TABLE {ITEMS}");
    shop.run(&format!("CREATE TABLE {{ITEMS}} (ID INTEGER NOT NULL PRIMARY KEY, {column})"));
    shop.session.commit();
}

fn running(engine: Engine) -> (Shop<'static>, Running) {
    let shop = Shop::new(engine, 1);
    shop.run("CREATE TABLE {ITEMS} (ID INTEGER NOT NULL PRIMARY KEY, PRICE DECIMAL(5, 2))");
    shop.send([r#"{"id":0,"price":1}"#]);
    let relay = shop.start(shop.upsert("ITEMS", &["id", "price"]));
    await_inbox(&relay, |it| it.applied == 1);
    (shop, relay)
}

fn altered_column_is_followed(engine: Engine) {
    let (shop, relay) = running(engine);
    redefine(&shop, "PRICE DECIMAL(12, 4)");
    shop.send((1..=200).map(|id| format!(r#"{{"id":{id},"price":12345.6789}}"#)));
    await_inbox(&relay, |it| it.applied + it.dead_lettered == 201);
    assert_eq!(shop.rows("SELECT COUNT(*) FROM {ITEMS} WHERE PRICE = 12345.6789"), ["200"]);

    redefine(&shop, "PRICE DECIMAL(12, 2)");
    shop.send([r#"{"id":201,"price":1.2345}"#, r#"{"id":202,"price":1.25}"#]);
    await_inbox(&relay, |it| it.applied + it.dead_lettered == 203);
    assert_eq!(shop.rows("SELECT * FROM {ITEMS} WHERE ID > 200"), ["202|1.25"]);
    shop.assert_verdicts(&["201 unfit-value: the value for price has more than 2 decimal places"]);
}

fn required_column_is_waited_out(engine: Engine) {
    let (shop, relay) = running(engine);
    match engine {
        Engine::Postgres => {
            shop.run("DELETE FROM {ITEMS}; ALTER TABLE {ITEMS} ADD OWNER INTEGER NOT NULL")
        }
        _ => redefine(&shop, "PRICE DECIMAL(5, 2), OWNER INTEGER NOT NULL"),
    }
    shop.send([r#"{"id":1,"price":1}"#]);
    relay.await_fault("would get no value");
    let sidecar =
        shop.sidecar("table = '{ITEMS}'\nkey_columns = ['ID']\ncolumns = { ID = '$.id' }");
    assert!(sidecar.succeed(&["status"]).contains("would get no value"));
    match engine {
        Engine::Postgres => shop.run("ALTER TABLE {ITEMS} ALTER OWNER SET DEFAULT 0"),
        _ => redefine(&shop, "PRICE DECIMAL(5, 2), OWNER INTEGER NOT NULL DEFAULT 0"),
    }
    await_inbox(&relay, |it| it.applied == 2 && it.state == State::Relaying);
    shop.assert_verdicts(&[]);
}

/// SQLite can't be set back, since it takes the highest id that a table has.
#[test]
fn identity_that_is_set_back_or_used_up_is_waited_out() {
    for engine in [Engine::Postgres, Engine::Derby] {
        let shop = Shop::new(engine, 1);
        let restart = |at: i64| {
            shop.run(&format!("ALTER TABLE {{INBOXEVT}} ALTER COLUMN INBOX_ID RESTART WITH {at}"))
        };
        shop.send((0..2_000).map(|n| n.to_string()));
        let relay = shop.start(shop.inbox("INBOXEVT"));
        await_inbox(&relay, |it| it.applied == 2_000);

        restart(1);
        shop.send(["1", "2"]);
        relay.await_fault("as when an identity is set back");
        restart(i64::MAX);
        relay.await_fault("an identity or a sequence is used up");
        restart(10_000);
        await_inbox(&relay, |it| it.applied == 2_002 && it.state == State::Relaying);
        shop.assert_verdicts(&[]);
    }
}

#[test]
fn unique_value_that_a_record_brings_is_its_own_fault() {
    for engine in [Engine::Postgres, Engine::Derby, Engine::Sqlite] {
        let shop = Shop::new(engine, 1);
        shop.run("CREATE TABLE {USERS} (ID INTEGER NOT NULL PRIMARY KEY, MAIL VARCHAR(9) NOT NULL UNIQUE)");
        shop.send([r#"{"id":1,"mail":"a"}"#, r#"{"id":2,"mail":"a"}"#, r#"{"id":3,"mail":"b"}"#]);
        assert_eq!(shop.drain(shop.upsert("USERS", &["id", "mail"])).applied, 2);
        shop.assert_verdicts(&["1 rejected: a unique key is taken"]);
    }
}

#[test]
fn procedures_and_triggers_get_the_databases_own_planner_settings() {
    let shop = Shop::new(Engine::Postgres, 1);
    let changed = "SELECT string_agg(name, ',') FROM pg_settings WHERE category LIKE 'Query Tuning%' AND setting <> reset_val";
    shop.run(&format!(
        "CREATE TABLE {{SEEN}} (CHANGED TEXT); \
         CREATE PROCEDURE {{LOOK}} (N INTEGER) LANGUAGE sql AS $$ INSERT INTO {{SEEN}} {changed} $$; \
         CREATE FUNCTION {{WATCH}} () RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN CALL {{LOOK}}(1); RETURN NEW; END $$; \
         CREATE TABLE {{ITEMS}} (ID INTEGER PRIMARY KEY); \
         CREATE TRIGGER AT_ONCE AFTER INSERT ON {{ITEMS}} FOR EACH ROW EXECUTE FUNCTION {{WATCH}}(); \
         CREATE CONSTRAINT TRIGGER AT_COMMIT AFTER INSERT ON {{ITEMS}} INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION {{WATCH}}()"
    ));
    shop.send([r#"{"id":1,"eventId":"E-1"}"#]);
    shop.drain(shop.upsert("ITEMS", &["id"]));
    shop.send([r#"{"id":2,"eventId":"E-2"}"#]);
    shop.drain(shop.bare_inbox().procedure(shop.database.config_name("LOOK")).argument("id"));
    assert_eq!(shop.rows("SELECT * FROM {SEEN}"), ["null"; 3]);
}

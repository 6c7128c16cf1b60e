//! One table has one owner and one history, whatever the configurations call it.

use std::sync::Arc;

use outbox_relay::{Outcome, Publisher, Shipment, State, async_trait};
use outbox_tests::{
    rigs::{Engine, TestDatabase},
    scenario::{Running, Scenario, block_on, numbers, order},
};

use crate::desk::{Desk, broken_order};

#[test]
fn relay_with_another_state_library_is_refused() {
    for engine in [Engine::Postgres, Engine::Derby] {
        let (scenario, elsewhere) = (Scenario::new(engine), TestDatabase::new(engine));
        let other = || scenario.outbox().state_library(elsewhere.schema().unwrap());
        block_on(other().table_in(&scenario.relay_database()).unwrap().create_missing()).unwrap();
        let first = scenario.start(scenario.outbox());
        first.await_state(State::Relaying);

        let refusal = scenario.run_until_empty(other()).unwrap_err();
        assert!(refusal.cause().contains("is owned by a relay that keeps its lease"), "{refusal}");
        first.stop().unwrap();
        let refusal = scenario.run_until_empty(other()).unwrap_err();
        assert!(refusal.cause().contains("has its history"), "{refusal}");

        // The documented move.
        let key = format!("{}.{}", scenario.database.schema().unwrap(), engine.fold("OUTBOXEVT"));
        for table in ["OUTBOXLSE", "OUTBOXBAT", "OUTBOXDLQ"] {
            let (from, to) = (scenario.database.sql_name(table), elsewhere.sql_name(table));
            let own = format!("WHERE OUTBOX = '{}'", engine.fold("OUTBOXEVT"));
            scenario.session.execute(&format!("INSERT INTO {to} SELECT * FROM {from} {own}"), &[]);
            scenario.session.execute(&format!("UPDATE {to} SET OUTBOX = '{key}' {own}"), &[]);
            scenario.session.execute(&format!("DELETE FROM {from} {own}"), &[]);
        }
        scenario.insert(&order("A", 1));
        scenario.drain(other());
        assert!(scenario.run_until_empty(scenario.outbox()).is_err());
    }
}

/// A synonym stands in for the system name.
#[test]
fn sql_name_and_system_name_share_the_lease_the_holds_and_the_dead_letters() {
    let desk = Desk::new(Engine::Derby, "");
    let (library, short) =
        (desk.database.schema().unwrap(), desk.database.config_name("OUTBO00001"));
    desk.session.execute(&format!("CREATE SYNONYM {short} FOR {}", desk.table), &[]);
    let pretend = format!("CALL BRIDGE.PRETEND('SYSTEM NAME {library}/OUTBOXEVT', 'OUTBO00001')");
    desk.session.execute(&pretend, &[]);
    desk.session.load(&desk.table, [broken_order("A"), order("A", 1)]);
    let first = desk.start(desk.outbox());
    first.await_state(State::Holding);

    let second = desk.start(desk.outbox().table(&short));
    second.await_state(State::Standby);
    first.stop().unwrap();
    second.await_state(State::Holding);
    second.stop().unwrap();

    desk.sidecar
        .write("outbox-relay.toml", desk.sidecar.read_config().replace("OUTBOXEVT", "OUTBO00001"));
    let age = "SET PROCESSED_AT = '2020-01-01 00:00:00' WHERE PROCESSED_AT IS NOT NULL";
    desk.session.execute(&format!("UPDATE {} {age}", desk.table), &[]);
    desk.text("purge --older-than 1d");
    assert_eq!((desk.ids().len(), numbers(&desk.records())), (2, vec![]));

    let twin = outbox_relay::Outbox::new("twin").table(short).topic("t").dead_letter_topic("d");
    let twin = twin.validation(outbox_relay::Validation::JsonOnly);
    let both = Running::start(desk.builder().outbox(desk.outbox()).outbox(twin));
    both.await_fault("name the same table");
}

#[test]
fn owner_whose_rows_someone_else_marks_is_not_ready() {
    /// Marks each row between the owner's read and its mark, as a second owner would.
    struct Overtaken(String, String);

    #[async_trait]
    impl Publisher for Overtaken {
        async fn publish(&self, shipment: &Shipment) -> Vec<Outcome> {
            let rival = outbox_tests::rigs::Session::connect(Engine::Postgres, &self.0);
            rival.execute(&format!("UPDATE {} SET PROCESSED_AT = LOCALTIMESTAMP", self.1), &[]);
            vec![Outcome::Acked; shipment.records.len()]
        }
    }

    let scenario = Scenario::new(Engine::Postgres);
    let publisher = Overtaken(scenario.database.connection_string(), scenario.table.clone());
    let relay = scenario.start(scenario.outbox().publisher(Arc::new(publisher)));
    for n in 0..2 {
        scenario.insert(&order("A", n));
        scenario.await_pending(0);
    }
    relay.await_fault("someone else marks the rows");
}

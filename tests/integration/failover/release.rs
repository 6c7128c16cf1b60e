//! An owner that stops frees its lease, so that a standby need not wait for it to run out.

use outbox_tests::{
    rigs::{Kafka, Postgres, Proxy},
    sidecar::{self, Sidecar},
};

#[test]
fn lease_is_freed_although_its_connection_has_just_been_cut() {
    let (server, kafka, topic) = (Postgres::shared(), Kafka::shared(), "released-lease");
    let (database, link) = (server.fresh_database(), Proxy::start(server.port()));
    database.create_outbox("OUTBOXEVT");
    kafka.create_topic(topic, 1, &[]);
    kafka.create_topic(&format!("{topic}.dead"), 1, &[]);
    let servers = sidecar::config(&database.relay_connection_via(&link), &kafka.brokers());
    let outbox = sidecar::outbox("orders", &database.config_name("OUTBOXEVT"), topic);
    let sidecar = Sidecar::new(&(servers + &outbox));
    sidecar.succeed(&["init", "--apply"]);
    let holders = format!("SELECT COUNT(HOLDER) FROM {}", database.sql_name("OUTBOXLSE"));
    let count_holders = || database.session().number(&holders, &[]);

    let owner = sidecar.start(&["run"]);
    owner.wait_for_outbox("orders", |outbox| outbox["state"] == "relaying");
    assert_eq!(count_holders(), 1);
    link.cut();
    link.pass();
    assert_eq!((owner.stop().code, count_holders()), (Some(0), 0));
}

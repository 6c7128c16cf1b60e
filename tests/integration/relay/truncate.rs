//! Ids recur in a table that is emptied, so an id alone does not identify a row.

use std::sync::Arc;

use outbox_relay::{Outcome, Publisher, Shipment, async_trait};
use outbox_tests::{
    rigs::{Engine, PATIENCE, wait_until},
    scenario::{Scenario, numbers, order},
};
use prometheus::Registry;
use tokio::sync::watch;

/// Keeps each acknowledgement back until it is opened.
struct Gate {
    kafka: Arc<dyn Publisher>,
    is_open: watch::Receiver<bool>,
}

#[async_trait]
impl Publisher for Gate {
    async fn publish(&self, shipment: &Shipment) -> Vec<Outcome> {
        let outcomes = self.kafka.publish(shipment).await;
        drop(self.is_open.clone().wait_for(|is_open| *is_open).await);
        outcomes
    }
}

#[test]
fn truncate_while_a_batch_awaits_its_ack_keeps_the_order() {
    let (scenario, metrics) = (Scenario::new(Engine::Postgres), Registry::new());
    let (session, table) = (&scenario.session, &scenario.table);
    session.load(table, (1..=100).map(|n| order("A", n)));
    let (open, is_open) = watch::channel(false);
    let kafka = outbox_relay::Kafka::new(scenario.kafka.brokers()).publisher();
    let outbox = scenario.outbox().publisher(Arc::new(Gate { kafka, is_open }));
    let builder = scenario.builder().metrics_registry(&metrics).outbox(outbox);
    let _relay = outbox_tests::scenario::Running::start(builder);
    scenario.kafka.wait_for(&scenario.topic, 100);

    session.execute(&format!("TRUNCATE {table} RESTART IDENTITY"), &[]);
    session.load(table, (101..=300).map(|n| order("A", n)));
    let last_poll = || {
        let families = metrics.gather();
        let family = families.iter().find(|it| it.name().ends_with("last_poll_timestamp_seconds"));
        family.unwrap().get_metric()[0].get_gauge().get_value()
    };
    for _polls_of_more_than_one_sweep in 0..4 {
        let before = last_poll();
        wait_until("a poll", PATIENCE, || last_poll() > before);
    }
    open.send_replace(true);

    scenario.await_pending(0);
    assert_eq!(numbers(&scenario.records()), Vec::from_iter(1..=300));
}

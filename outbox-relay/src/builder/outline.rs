//! A builder's parts one by one, so that `doctor` can go on past those that are wrong.

use outbox_core::{
    inbox::InboxMetrics,
    pipeline::{Pipeline, Router},
    schema::Schemas,
};
use prometheus::Registry;

use super::{RelayBuilder, Taken, check, no_database};
use crate::{Database, Fault, Kafka, OutboxTable, SchemaRegistry, inbox::InboxTask};

pub(crate) struct Outline {
    pub database: Option<Database>,
    pub kafka: Option<Kafka>,
    pub outboxes: Vec<OutboxOutline>,
    /// Each by its name, or with the first mistake for which `run` would refuse it.
    pub inboxes: Vec<(String, Result<InboxTask, Fault>)>,
}

pub(crate) struct OutboxOutline {
    pub name: String,
    /// The first mistake for which `run` would refuse it. It also explains an absent part.
    pub mistake: Option<Fault>,
    pub table: Option<OutboxTable>,
    pub pipeline: Option<Pipeline>,
    pub router: Option<Router>,
    pub schemas: Option<Result<Schemas, Fault>>,
    pub registry: Option<SchemaRegistry>,
    /// The transactional id and checkpoint topic of exactly-once delivery.
    pub transactions: Option<(String, String)>,
    pub max_payload_bytes: usize,
}

impl RelayBuilder {
    pub(crate) fn outline(&self) -> Outline {
        let mut taken = Taken::new("outbox");
        let outboxes = self.outboxes.iter().map(|outbox| OutboxOutline {
            name: outbox.name.clone(),
            mistake: self.wire(outbox, &mut taken).err(),
            table: self.table(outbox).ok(),
            pipeline: outbox.pipeline().ok(),
            router: outbox.router().ok(),
            schemas: outbox.schemas.as_ref().map(Schemas::load),
            registry: outbox.records.registry.as_ref().map(|(registry, _)| registry.clone()),
            transactions: check::transactions(outbox)
                .ok()
                .filter(|_| outbox.settings.exactly_once)
                .map(|(id, topic)| (id.into(), topic.into())),
            max_payload_bytes: outbox.settings.max_payload_bytes,
        });
        let outboxes = outboxes.collect();
        let mut taken = Taken::new("inbox");
        let inboxes = self.inboxes.iter().map(|inbox| {
            let metrics = InboxMetrics::register(&Registry::new());
            let both = self.database.as_ref().zip(self.kafka.as_ref()).ok_or_else(no_database);
            (inbox.name.clone(), both.and_then(|both| inbox.wire(both, &metrics?, &mut taken)))
        });
        let inboxes = inboxes.collect();
        Outline { database: self.database.clone(), kafka: self.kafka.clone(), outboxes, inboxes }
    }
}

//! Changing a topic behind the relay's back.

use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::client::DefaultClientContext;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{Offset, TopicPartitionList};

use super::{Kafka, KafkaRecord};

impl Kafka {
    /// Appends the records to their partitions, in order.
    #[track_caller]
    pub fn produce<'r>(&self, topic: &str, records: impl IntoIterator<Item = &'r KafkaRecord>) {
        let mut config = self.client_config();
        config.set("enable.idempotence", "true").set("queue.buffering.max.messages", "0");
        let producer: FutureProducer = config.set("message.max.bytes", "9000000").create().unwrap();
        let send = |record: &KafkaRecord| {
            let headers = record.headers.iter().fold(OwnedHeaders::new(), |all, (key, value)| {
                all.insert(Header { key, value: Some(value) })
            });
            let mut message = FutureRecord::to(topic).partition(record.partition).headers(headers);
            message.key = Some(&record.key);
            message.payload = Some(&record.value).filter(|_| !record.is_tombstone);
            producer.send_result(message).map_err(|(error, _)| error).unwrap()
        };
        for delivery in Vec::from_iter(records.into_iter().map(send)) {
            self.wait_for_reply("an ack", delivery).unwrap().unwrap();
        }
    }

    /// Deletes a partition's records below an offset, as its retention would.
    #[track_caller]
    pub fn trim(&self, topic: &str, partition: i32, below: i64) {
        let admin: AdminClient<DefaultClientContext> = self.client_config().create().unwrap();
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset(topic, partition, Offset::Offset(below)).unwrap();
        let reply = admin.delete_records(&offsets, &AdminOptions::new());
        let trimmed = self.wait_for_reply("records to be deleted", reply).unwrap();
        trimmed.elements()[0].error().unwrap();
    }
}

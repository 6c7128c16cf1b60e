//! Shows that topics exist and may be used, without a record or a transactional id.

use std::{
    ffi::{CString, c_char},
    slice,
};

use rdkafka::{
    bindings::{self as native, rd_kafka_AclOperation_t as Operation},
    producer::Producer as _,
};

use super::{
    Kafka, errors,
    producer::{BatchSize, Client, Producer},
};
use crate::Fault;

const PATIENCE_MS: i32 = 3_000;
const READ: (Operation, &str) = (Operation::RD_KAFKA_ACL_OPERATION_READ, "Read");
const WRITE: (Operation, &str) = (Operation::RD_KAFKA_ACL_OPERATION_WRITE, "Write");

/// It signs on afresh, with the secrets as they are, just as a new owner would.
pub(super) async fn check(
    kafka: &Kafka,
    topics: &[String],
    checkpoint_topic: Option<&str>,
) -> Result<(), Fault> {
    let mut producer = Producer::new(kafka, &BatchSize::default(), None)?;
    let written = topics.iter().map(String::as_str).chain(checkpoint_topic);
    let needs = written.map(|it| (it, WRITE)).chain(checkpoint_topic.map(|it| (it, READ)));
    for (topic, (operation, right)) in Vec::from_iter(needs) {
        producer.partition_count(topic).await?;
        let name = topic.to_owned();
        let allowed = producer.blocking(move |client| Ok(allowed(client, &name))).await?;
        if allowed.is_some_and(|allowed| !allowed.contains(&operation)) {
            return Err(errors::denied(right, topic));
        }
    }
    Ok(())
}

/// What the broker lets this client do to a topic, if it says. The wrapper lacks this call.
#[allow(unsafe_code)]
fn allowed(client: &Client, topic: &str) -> Option<Vec<Operation>> {
    let (handle, topic) = (client.client().native_ptr(), CString::new(topic).ok()?);
    let mut names: [*const c_char; 1] = [topic.as_ptr()];
    // SAFETY: the handle lives as long as `client`. The request copies its names and options and
    // holds its own reference to the queue. The arrays belong to the event, and are copied before
    // that is destroyed.
    unsafe {
        let request = native::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
        let options = native::rd_kafka_AdminOptions_new(handle, request);
        let error = native::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
        if !error.is_null() {
            native::rd_kafka_error_destroy(error);
        }
        let queue = native::rd_kafka_queue_new(handle);
        let topics = native::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), 1);
        native::rd_kafka_DescribeTopics(handle, topics, options, queue);
        let event = native::rd_kafka_queue_poll(queue, PATIENCE_MS);
        let mut allowed = None;
        if !event.is_null() {
            let (result, mut count) = (native::rd_kafka_event_DescribeTopics_result(event), 0);
            let error = native::rd_kafka_event_error(event);
            if !result.is_null() && error == native::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR
            {
                let described = native::rd_kafka_DescribeTopics_result_topics(result, &mut count);
                if count > 0 {
                    let first = native::rd_kafka_TopicDescription_authorized_operations(
                        *described, &mut count,
                    );
                    allowed = (!first.is_null() && count > 0)
                        .then(|| slice::from_raw_parts(first, count).to_vec());
                }
            }
            native::rd_kafka_event_destroy(event);
        }
        native::rd_kafka_TopicCollection_destroy(topics);
        native::rd_kafka_AdminOptions_destroy(options);
        native::rd_kafka_queue_destroy(queue);
        allowed
    }
}

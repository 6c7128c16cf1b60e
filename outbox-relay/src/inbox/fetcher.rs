//! Reads committed records from the offsets that it is given. It joins no group.
//!
//! Each term has a new one, so that nothing fetched for an earlier position can turn up.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use outbox_core::internal::inbox::{Message, Partition};
use rdkafka::{
    Message as _, Offset,
    consumer::{BaseConsumer, Consumer},
    error::{KafkaError, RDKafkaErrorCode as Code},
    message::BorrowedMessage,
};

use super::{
    Subscription,
    ranges::{self, Ranges},
    term::Offsets,
};
use crate::{
    Fault, Scope,
    kafka::{
        consuming,
        context::Context,
        detached::{Detached, blocking},
        errors,
    },
};

const MAX_RECORDS: usize = 2_000;
const MAX_BYTES: usize = 2 << 20;
const IDLE_WAIT: Duration = Duration::from_millis(200);

type Client = BaseConsumer<Context>;

pub(super) struct Fetcher {
    client: Arc<Detached<Client>>,
    topics: Arc<[Arc<str>]>,
    partitions: usize,
}

pub(super) struct Fetched {
    pub messages: Arc<[Message]>,
    /// How far each partition has been read, past any markers and aborted records.
    pub positions: Offsets,
}

pub(super) fn client(subscription: &Subscription) -> Result<Detached<Client>, Fault> {
    let settings = [("isolation.level", "read_committed"), ("fetch.wait.max.ms", "100")];
    consuming::client(&subscription.kafka, &subscription.group, &settings)
}

impl Fetcher {
    pub fn new(subscription: &Subscription) -> Result<Self, Fault> {
        let topics = subscription.topics.iter().map(|topic| topic.as_str().into()).collect();
        Ok(Self { client: Arc::new(client(subscription)?), topics, partitions: 0 })
    }

    pub async fn ranges(&self, partitions: &[Partition]) -> Result<Ranges, Fault> {
        let (client, partitions) = (self.client.clone(), partitions.to_vec());
        blocking(move || ranges::ask(&client, client.context(), &partitions)).await
    }

    pub async fn start(&mut self, offsets: Offsets) -> Result<(), Fault> {
        self.partitions = offsets.len();
        let (client, topics) = (self.client.clone(), self.topics.clone());
        let list = ranges::list(offsets.iter().map(|(at, offset)| (at, Offset::Offset(*offset))));
        blocking(move || client.assign(&list).map_err(|error| fault(&error, &client, &topics)))
            .await
    }

    /// How many it reads.
    pub fn partitions(&self) -> usize {
        self.partitions
    }

    /// Waits briefly for a first record, and takes those that have arrived behind it.
    pub async fn fetch(&self) -> Result<Fetched, Fault> {
        let (client, topics) = (self.client.clone(), self.topics.clone());
        blocking(move || {
            let fetched = take_records(&client, &topics).and_then(|messages| {
                Ok(Fetched { messages: messages.into(), positions: positions(&client)? })
            });
            fetched.map_err(|error| fault(&error, &client, &topics))
        })
        .await
    }
}

fn take_records(client: &Client, topics: &[Arc<str>]) -> Result<Vec<Message>, KafkaError> {
    let (mut messages, mut bytes, started_at) = (Vec::new(), 0, Instant::now());
    while messages.len() < MAX_RECORDS && bytes < MAX_BYTES {
        let wait = IDLE_WAIT.saturating_sub(started_at.elapsed());
        match client.poll(if messages.is_empty() { wait } else { Duration::ZERO }) {
            Some(Ok(fetched)) => {
                let message = message(&fetched, topics);
                let headers = message.headers.iter().map(|(name, value)| name.len() + value.len());
                bytes += fetched.key_len() + fetched.payload_len() + headers.sum::<usize>();
                messages.push(message);
            }
            // The password is fixed in a client, so only a new one can get further.
            Some(Err(error))
                if consuming::is_harmless(&error) && !client.context().is_refused() => {}
            Some(Err(error)) => return Err(error),
            None => break,
        }
    }
    Ok(messages)
}

fn message(fetched: &BorrowedMessage<'_>, topics: &[Arc<str>]) -> Message {
    let known = topics.iter().find(|topic| ***topic == *fetched.topic());
    let topic = known.cloned().unwrap_or_else(|| fetched.topic().into());
    let headers = consuming::headers(fetched).map(|(name, value)| (name.into(), value.into()));
    Message {
        partition: Partition { topic, number: fetched.partition() },
        offset: fetched.offset(),
        key: fetched.key().map(Into::into),
        headers: headers.collect(),
        value: fetched.payload().unwrap_or_default().into(),
    }
}

fn positions(client: &Client) -> Result<Offsets, KafkaError> {
    let list = client.position()?;
    let known = list.elements().into_iter().filter_map(|entry| {
        let Offset::Offset(offset) = entry.offset() else { return None };
        Some((Partition { topic: entry.topic().into(), number: entry.partition() }, offset))
    });
    Ok(known.collect())
}

/// The error does not say which topic it is about.
fn fault(error: &KafkaError, client: &Client, topics: &[Arc<str>]) -> Fault {
    match error.rdkafka_error_code().unwrap_or(Code::Unknown) {
        Code::AutoOffsetReset | Code::OffsetOutOfRange => Fault::new(
            Scope::Topic,
            "Kafka no longer has an offset that was being read",
            "see which partition stops: `outbox-relay status` shows it",
        ),
        Code::BadMessage | Code::BadCompression | Code::NotImplemented => Fault::new(
            Scope::Topic,
            format!("a batch of records can't be read: {error}"),
            "find it with `outbox-relay status`, and move past it with `outbox-relay reset-offsets`",
        ),
        _ if client.context().is_refused() => errors::unreachable_cluster("", client.context()),
        _ => ranges::fault(error, &topics.join(" or "), client.context()),
    }
}

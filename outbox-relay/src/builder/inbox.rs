use std::{path::PathBuf, sync::Arc, time::Duration};

use outbox_core::internal::{
    Schemas, check_topic_name,
    inbox::{Decoder, InboxMetrics, InboxObserver, Source},
};
use outbox_sql::inbox::{Description, InboxStore, Target};

use super::{
    Taken,
    check::{self, required, within, wrong},
};
use crate::{
    Database, Fault, Kafka, Keyring, UnknownSchema,
    inbox::{InboxWorker, Subscription},
};

const MAX_MAPPED: usize = 500;
const MAX_GROUP_BYTES: usize = 249;

/// Applies the records of Kafka topics to the relay's database, each once.
///
/// Each record becomes a row of an inbox table. With [`Inbox::column`] it is upserted into a
/// business table instead, and with [`Inbox::procedure`] it becomes a call.
///
/// ```
/// # use outbox_relay::Inbox;
/// let prices = Inbox::new("prices").topics(["prices.changed"]).group("erp-prices");
/// let prices = prices.table("STOCKLIB.PRICES").dead_letter_topic("prices.dead-letter");
/// let prices = prices.column("ITEM", "$.item").column("PRICE", "$.price").key_column("ITEM");
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Inbox {
    pub(crate) name: String,
    topics: Vec<String>,
    group: Option<String>,
    dead_letter_topic: Option<String>,
    table: Option<String>,
    columns: Vec<(String, String)>,
    key_columns: Vec<String>,
    procedure: Option<String>,
    arguments: Vec<String>,
    state_library: Option<String>,
    schemas: Option<PathBuf>,
    unknown_schema: UnknownSchema,
    keyring: Option<Keyring>,
    repeat_window: Option<Duration>,
    batch_records: Option<usize>,
    max_payload_bytes: Option<usize>,
}

impl Inbox {
    /// An inbox with the name that it has in metrics, logs and the status.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Adds topics to read.
    pub fn topics(mut self, topics: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.topics.extend(topics.into_iter().map(Into::into));
        self
    }

    /// The consumer group. Offsets are stored under it, so another group starts over.
    pub fn group(mut self, group: impl Into<String>) -> Self {
        self.group = Some(group.into());
        self
    }

    /// Where records go that can't be applied.
    pub fn dead_letter_topic(mut self, topic: impl Into<String>) -> Self {
        self.dead_letter_topic = Some(topic.into());
        self
    }

    /// The inbox table or the business table, as `LIBRARY.TABLE`.
    pub fn table(mut self, table: impl Into<String>) -> Self {
        self.table = Some(table.into());
        self
    }

    /// Fills a business table's column from a JSON path, or from `{event-id}`, `{event-type}`,
    /// `{aggregate-id}`, `{correlation-id}`, `{payload}`, `{key}`, `{topic}`, `{partition}` or
    /// `{offset}`.
    pub fn column(mut self, name: impl Into<String>, source: impl Into<String>) -> Self {
        self.columns.push((name.into(), source.into()));
        self
    }

    /// Adds one of the mapped columns to the key by which a row is found.
    pub fn key_column(mut self, name: impl Into<String>) -> Self {
        self.key_columns.push(name.into());
        self
    }

    /// Calls `LIBRARY.PROCEDURE` for each record, in place of writing to a table.
    pub fn procedure(mut self, procedure: impl Into<String>) -> Self {
        self.procedure = Some(procedure.into());
        self
    }

    /// Adds the procedure's next argument, from a source like that of [`Inbox::column`].
    pub fn argument(mut self, source: impl Into<String>) -> Self {
        self.arguments.push(source.into());
        self
    }

    /// Keeps the relay's own tables in another library than the table or procedure.
    pub fn state_library(mut self, library: impl Into<String>) -> Self {
        self.state_library = Some(library.into());
        self
    }

    /// Validates against this folder of JSON Schemas. Without one a payload need only be JSON.
    pub fn schemas(mut self, folder: impl Into<PathBuf>) -> Self {
        self.schemas = Some(folder.into());
        self
    }

    /// What happens to a record without a schema. While one waits, so do all that follow it.
    pub fn unknown_schema(mut self, choice: UnknownSchema) -> Self {
        self.unknown_schema = choice;
        self
    }

    /// Decrypts the payloads' encrypted fields. A record waits if its key is missing or wrong.
    pub fn keyring(mut self, keyring: Keyring) -> Self {
        self.keyring = Some(keyring);
        self
    }

    /// Drops a record whose event id was applied within this time.
    pub fn repeat_window(mut self, window: Duration) -> Self {
        self.repeat_window = Some(window);
        self
    }

    /// The most records in a transaction. The default is 2,000, and 1 for a procedure, which is
    /// called again for each record of a transaction that rolls back.
    pub fn batch_records(mut self, records: usize) -> Self {
        self.batch_records = Some(records);
        self
    }

    /// A longer payload is a dead letter. The default is 8 MiB.
    pub fn max_payload_bytes(mut self, bytes: usize) -> Self {
        self.max_payload_bytes = Some(bytes);
        self
    }

    /// The statements, without semicolons, that would create whatever is missing: an inbox table
    /// and the relay's own tables.
    pub async fn missing_ddl(&self, database: &Database) -> Result<Vec<String>, Fault> {
        self.store(database)?.missing_ddl().await
    }

    /// Runs [`Inbox::missing_ddl`], and gives the statements it ran.
    pub async fn create_missing(&self, database: &Database) -> Result<Vec<String>, Fault> {
        self.store(database)?.create_missing().await
    }

    /// The group, the topics and the dead-letter topic.
    #[doc(hidden)]
    pub fn kafka_names(&self) -> Result<(&str, Vec<String>, &str), Fault> {
        let dead_letters = required("dead_letter_topic", &self.dead_letter_topic)?;
        check_topic_name("dead_letter_topic", dead_letters)?;
        let topics = self.topics.iter().map(|topic| topic.trim());
        let topics = std::collections::BTreeSet::from_iter(topics.filter(|it| !it.is_empty()));
        topics.iter().try_for_each(|topic| check_topic_name("topics", topic))?;
        if topics.is_empty() {
            return Err(wrong("topics is not set", "name the topics to read"));
        }
        if topics.contains(dead_letters) {
            let cause = format!("{dead_letters} is both read and the dead-letter topic");
            return Err(wrong(cause, "give dead letters a topic of their own"));
        }
        Ok((self.checked_group()?, topics.into_iter().map(Into::into).collect(), dead_letters))
    }

    pub(crate) fn subscription(&self, kafka: &Kafka) -> Result<Subscription, Fault> {
        let (group, topics, _) = self.kafka_names()?;
        Ok(Subscription { kafka: kafka.clone(), group: group.into(), topics })
    }

    pub(crate) fn store(&self, database: &Database) -> Result<InboxStore, Fault> {
        let (name, target) = self.target()?;
        let (state_library, repeat_window) = (self.state_library.as_deref(), self.repeat_window);
        let group = self.checked_group()?;
        InboxStore::new(database, Description { name, target, state_library, group, repeat_window })
    }

    pub(super) fn wire(
        &self,
        (database, kafka): (&Database, &Kafka),
        metrics: &InboxMetrics,
        taken: &mut Taken,
    ) -> Result<InboxWorker, Fault> {
        check::name(&self.name)?;
        taken.claim("name", self.name.to_ascii_lowercase())?;
        taken.claim("group", self.checked_group()?.into())?;
        let usual_batch = if self.procedure.is_some() { 1 } else { 2_000 };
        let batch_records = self.batch_records.unwrap_or(usual_batch);
        let max_payload_bytes = self.max_payload_bytes.unwrap_or(8 << 20);
        within("batch_records", batch_records, 1..=2_000)?;
        within("max_payload_bytes", max_payload_bytes, 1 << 10..=32 << 20)?;
        if self.repeat_window.is_some_and(|it| !(1..=3_660 * 86_400).contains(&it.as_secs())) {
            return Err(wrong("repeat_window is out of range", "choose from 1 second to 10 years"));
        }
        let store = self.store(database)?;
        Ok(InboxWorker {
            subscription: self.subscription(kafka)?,
            decoder: Arc::new(Decoder {
                schemas: self.schemas.as_ref().map(Schemas::load).transpose()?,
                unknown_schema: self.unknown_schema,
                keyring: self.keyring.clone(),
                proven_keys: Default::default(),
                max_payload_bytes,
                sources: store.sources(),
            }),
            store,
            publisher: kafka.publisher(),
            dead_letter_topic: self.kafka_names()?.2.into(),
            batch_records,
            observer: Arc::new(InboxObserver::new(&self.name, metrics)),
        })
    }

    fn checked_group(&self) -> Result<&str, Fault> {
        let group = required("group", &self.group)?;
        if group.len() > MAX_GROUP_BYTES || !group.bytes().all(|byte| byte.is_ascii_graphic()) {
            let remedy = format!("use up to {MAX_GROUP_BYTES} ASCII characters without blanks");
            return Err(wrong("group is not a usable name", remedy));
        }
        Ok(group)
    }

    fn target(&self) -> Result<(&str, Target), Fault> {
        if self.columns.len().max(self.arguments.len()) > MAX_MAPPED {
            return Err(wrong("too many values are mapped", format!("map up to {MAX_MAPPED}")));
        }
        let is_mapped = !(self.columns.is_empty() && self.key_columns.is_empty());
        if self.procedure.is_some() {
            if self.table.is_some() || is_mapped {
                let cause = "procedure is set, and so is table, columns or key_columns";
                return Err(wrong(cause, "give the inbox a table, or a procedure with arguments"));
            }
            let arguments = self.arguments.iter().map(|source| Source::parse(source));
            let target = Target::Procedure(arguments.collect::<Result<_, _>>()?);
            return Ok((required("procedure", &self.procedure)?, target));
        }
        if !self.arguments.is_empty() {
            return Err(wrong("arguments is set, but procedure is not", "set procedure"));
        }
        let table = required("table", &self.table)?;
        if !is_mapped {
            return Ok((table, Target::Inbox));
        }
        if self.columns.is_empty() || self.key_columns.is_empty() {
            let remedy = "set both for an upsert, or neither for an inbox table";
            return Err(wrong("only one of columns and key_columns is set", remedy));
        }
        let columns = self.columns.iter().map(|(name, it)| Ok((name.clone(), Source::parse(it)?)));
        let columns = columns.collect::<Result<_, Fault>>()?;
        Ok((table, Target::Upsert { columns, key_columns: self.key_columns.clone() }))
    }
}

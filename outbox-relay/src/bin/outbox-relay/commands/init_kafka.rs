//! The shell script that gives Kafka the topics and ACLs that a configuration needs.

use std::collections::BTreeSet;

use outbox_core::pipeline::{Router, check_topic_name};
use outbox_relay::{Delivery, Fault, Scope};

use crate::{
    config::{Config, OutboxSection},
    output::count,
};

const EVENT_TYPE: &str = "{event-type}";
/// The size is that of the usual table's `CLOB(2M)`, with room for a key and headers.
const FOR_EVENTS: &str = "--config cleanup.policy=delete --config max.message.bytes=2101248";

/// What outboxes share is in here once.
#[derive(Default)]
struct Needs {
    topics: BTreeSet<String>,
    templates: BTreeSet<String>,
    checkpoint_topics: BTreeSet<String>,
    transactional_ids: BTreeSet<String>,
    read_topics: BTreeSet<String>,
    groups: BTreeSet<String>,
}

pub fn script(config: &Config, principal: Option<&str>, replicas: u16) -> Result<String, Fault> {
    let kafka = config.kafka_section()?;
    let mut needs = Needs::default();
    for outbox in &config.outboxes {
        needs.add(outbox).map_err(|fault| outbox.blame(fault))?;
    }
    for section in &config.inboxes {
        let inbox = section.inbox();
        let (group, topics, dead_letters) = inbox.kafka_names().map_err(|it| section.blame(it))?;
        needs.groups.insert(group.into());
        needs.read_topics.extend(topics);
        needs.topics.insert(dead_letters.into());
        // A retry falls back on a dead letter once its topic has let the record go.
        needs.read_topics.insert(dead_letters.into());
    }
    let brokers = quote(&kafka.brokers()?)?;
    let mut lines = vec![
        "# On a secured cluster, add --command-config with an administrator's settings.".to_owned(),
        "# Add --partitions N to these commands now, since a later change breaks each aggregate's order.".to_owned(),
        format!(
            "# These need {}. For another number, give init --replicas.",
            count(replicas.into(), "broker")
        ),
    ];
    // With one copy in sync, a lost disk would lose events that are marked as published.
    let create = format!(
        "kafka-topics.sh --bootstrap-server {brokers} --create --if-not-exists \
         --replication-factor {replicas} --config min.insync.replicas={}",
        replicas.min(2)
    );
    lines.extend(needs.topic_commands(&create));
    lines.push(String::new());
    match principal.or(kafka.property("sasl.username")).map(str::trim) {
        None | Some("") => lines.push("# For the ACLs, give --principal.".into()),
        Some(name) => {
            let has_type = principal.is_some() && name.contains(':');
            let principal = quote(&if has_type { name.into() } else { format!("User:{name}") })?;
            lines.extend(needs.acl_commands(&format!(
                "kafka-acls.sh --bootstrap-server {brokers} --add --allow-principal {principal}"
            ))?);
        }
    }
    Ok(lines.join("\n"))
}

impl Needs {
    fn add(&mut self, outbox: &OutboxSection) -> Result<(), Fault> {
        let dead_letters = required("dead_letter_topic", &outbox.dead_letter_topic)?;
        let checkpoints = outbox.checkpoint_topic.as_deref().map(str::trim);
        let topic = required("topic", &outbox.topic)?;
        let router = Router::new(topic, &outbox.routes, dead_letters, checkpoints)?;
        for topic in router.named_topics().chain([dead_letters]) {
            let is_template = topic.contains(EVENT_TYPE);
            if is_template { &mut self.templates } else { &mut self.topics }.insert(topic.into());
        }
        if outbox.delivery == Some(Delivery::ExactlyOnce) {
            let id = required("transactional_id", &outbox.transactional_id)?;
            let checkpoints = required("checkpoint_topic", &outbox.checkpoint_topic)?;
            check_topic_name("checkpoint_topic", checkpoints)?;
            self.transactional_ids.insert(id.into());
            self.checkpoint_topics.insert(checkpoints.into());
        }
        Ok(())
    }

    /// A legal topic name needs no quotes.
    fn topic_commands(&self, create: &str) -> Vec<String> {
        let plain = self.topics.union(&self.read_topics);
        let plain = plain.map(|topic| format!("{create} --topic {topic} {FOR_EVENTS}"));
        let compacted = self.checkpoint_topics.iter().map(|topic| {
            format!("{create} --topic {topic} --partitions 1 --config cleanup.policy=compact")
        });
        let examples = self.templates.iter().map(|template| {
            let topic = template.replace(EVENT_TYPE, "order-created");
            format!(
                "# {template} needs a topic for each event type. For OrderCreated:\n\
                 # {create} --topic {topic} {FOR_EVENTS}"
            )
        });
        plain.chain(compacted).chain(examples).collect()
    }

    fn acl_commands(&self, allow: &str) -> Result<Vec<String>, Fault> {
        let write = format!("{allow} --operation Write");
        let mut lines: Vec<_> =
            self.topics.iter().map(|topic| format!("{write} --topic {topic}")).collect();
        for template in &self.templates {
            lines.push(match template.split(EVENT_TYPE).next().unwrap_or_default() {
                "" => format!("# {template} has no prefix: allow Write on each of its topics."),
                prefix => format!("{write} --topic {prefix} --resource-pattern-type prefixed"),
            });
        }
        for topic in &self.checkpoint_topics {
            lines.push(format!("{write} --operation Read --topic {topic}"));
        }
        for id in &self.transactional_ids {
            let id = quote(id)?;
            lines.push(format!("{write} --transactional-id {id}"));
            lines.push("# Optional: the next only spares the brokers' log a denial.".into());
            lines.push(format!("{allow} --operation Describe --group {id}"));
        }
        for topic in &self.read_topics {
            lines.push(format!("{allow} --operation Read --topic {topic}"));
        }
        for group in &self.groups {
            lines.push(format!("{allow} --operation Read --group {}", quote(group)?));
        }
        Ok(lines)
    }
}

fn required<'a>(setting: &str, value: &'a Option<String>) -> Result<&'a str, Fault> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty()).ok_or_else(|| {
        Fault::new(Scope::Configuration, format!("{setting} is not set"), format!("set {setting}"))
    })
}

fn quote(word: &str) -> Result<String, Fault> {
    let quoted = shlex::try_quote(word).ok().filter(|_| !word.contains(char::is_control));
    quoted.map(Into::into).ok_or_else(|| {
        let cause = "a broker, principal or transactional_id holds a control character";
        Fault::new(Scope::Configuration, cause, "remove it")
    })
}

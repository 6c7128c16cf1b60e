//! How far consumer groups are behind on an outbox's topics.

use outbox_core::pipeline::Router;
use serde::Serialize;

use crate::{
    Fault, Kafka,
    kafka::{
        admin::{Admin, Topic},
        groups::Group,
    },
};

/// One group on one topic.
#[derive(Debug, Clone, Serialize)]
#[allow(missing_docs)]
pub struct Lag {
    pub group: String,
    pub topic: String,
    /// Offsets that the group has yet to pass, or `None` if it never committed one on the topic.
    #[serde(rename = "lag_records")]
    pub lag: Option<u64>,
}

/// Each group's lag on each of the router's topics that exists. It blocks, and joins no group.
pub fn measure(kafka: &Kafka, router: &Router, groups: &[String]) -> Result<Vec<Lag>, Fault> {
    let admin = Admin::connect(kafka)?;
    let mut names = admin.topic_names()?;
    names.retain(|name| router.routes_to(name));
    names.sort();
    let mut topics = Vec::new();
    for name in names {
        if let Topic::Present(partitions) = admin.topic(&name)? {
            topics.push((name, Vec::from_iter(partitions.iter().map(|partition| partition.id))));
        }
    }
    let mut lags = Vec::new();
    for name in groups {
        let group = Group::look_at(kafka, name)?;
        for (topic, partitions) in &topics {
            let lag = group.lag(topic, partitions)?;
            lags.push(Lag { group: name.clone(), topic: topic.clone(), lag });
        }
    }
    Ok(lags)
}

//! What `status` shows of an inbox.

use outbox_relay::{
    Database, Fault,
    ops::offsets::{InboxOffsets, Progress},
};
use serde::Serialize;

use crate::{
    config::{Config, InboxSection},
    output::{count, fields, table},
};

#[derive(Serialize)]
pub struct InboxReport {
    name: String,
    lag_records: u64,
    open_dead_letters: u64,
    /// Of its table or procedure.
    fault: Option<Fault>,
    partitions: Vec<Progress>,
}

impl InboxReport {
    pub async fn of(
        section: &InboxSection,
        config: &Config,
        database: &Database,
    ) -> Result<Self, Fault> {
        let read = async {
            let offsets = InboxOffsets::of(&section.inbox(), database, &config.kafka()?)?;
            let partitions = offsets.progress().await?;
            Ok(Self {
                name: section.name.clone(),
                lag_records: partitions.iter().map(|partition| partition.lag_records).sum(),
                open_dead_letters: offsets.open_dead_letters().await?,
                fault: offsets.target_fault().await,
                partitions,
            })
        };
        read.await.map_err(|fault| section.blame(fault))
    }

    pub fn text(&self) -> String {
        let mut lines = vec![
            ("Lag", count(self.lag_records, "record")),
            ("Dead letters", format!("{} open", self.open_dead_letters)),
        ];
        for fault in self.fault.iter().chain(self.partitions.iter().flat_map(|it| &it.fault)) {
            lines.extend([("Why", fault.cause().into()), ("Remedy", fault.remedy().into())]);
        }
        let rows = self.partitions.iter().map(|it| {
            let offset = it.next_offset.map_or("none".into(), |offset| offset.to_string());
            let holder = it.holder.clone().unwrap_or("nobody".into());
            [it.topic.clone(), it.partition.to_string(), offset, it.lag_records.to_string(), holder]
        });
        let table = table(["Topic", "Partition", "Next offset", "Lag", "Last claimed by"], rows);
        format!("Inbox {}\n{}\n\n{table}", self.name, fields(lines))
    }
}

//! A bad record is passed over only once the dead-letter topic has it.

use outbox_core::inbox::Message;

use super::InboxTask;
use crate::{Fault, Outcome, Record, Rejection, Scope, Shipment};

impl InboxTask {
    pub(super) async fn send_dead_letters(
        &self,
        dead: &[(&Message, &Rejection)],
    ) -> Result<(), Fault> {
        let topic = &self.dead_letter_topic;
        let whole = dead.iter().map(|(message, why)| message.dead_letter(topic, why));
        let acks = self.send(whole.collect()).await?;
        // A refusal falls on a record's neighbours too, so the rest go alone.
        for ((message, why), _) in dead.iter().zip(acks).filter(|(_, is_acked)| !is_acked) {
            let is_acked = self.send(vec![message.dead_letter(topic, why)]).await? == [true]
                || self.send(vec![message.pointer(topic, why)]).await? == [true];
            if !is_acked {
                let cause = format!("{topic} refuses even a dead letter without its value");
                return Err(Fault::new(
                    Scope::Topic,
                    cause,
                    "raise that topic's max.message.bytes",
                ));
            }
        }
        Ok(())
    }

    /// Gives whether each was acknowledged.
    async fn send(&self, records: Vec<Record>) -> Result<Vec<bool>, Fault> {
        let outcomes = self.publisher.publish(&Shipment::new(records)).await;
        let acks = outcomes.into_iter().map(|outcome| match outcome {
            Outcome::Failed(fault) => Err(fault),
            other => Ok(other == Outcome::Acked),
        });
        acks.collect()
    }
}

//! Checks a relay's settings, database and cluster, and gives a plain list of findings.
//!
//! It takes no lease, produces no record and starts no transaction, so a running owner goes on.

mod cluster;
mod inbox;
mod needs;
mod protection;
mod topic;

use std::collections::BTreeSet;

use outbox_core::schema::RegistryClient;
use outbox_sql::inspect;
pub use outbox_sql::inspect::{Check, Finding, Verdict};
use tokio::sync::watch;

use crate::{
    RelayBuilder, Scope,
    builder::{OutboxOutline, Outline},
};

/// A relay that is being examined.
pub struct Doctor {
    outline: Outline,
    /// Once this is false nothing connects again, since each attempt can count against the profile.
    is_signed_on: bool,
    /// What has been found so far. Further checks can add to it.
    pub findings: Vec<Finding>,
}

impl Doctor {
    /// Makes every check that changes nothing. It needs a runtime with several threads.
    pub async fn examine(relay: &RelayBuilder) -> Self {
        let outline = relay.outline();
        let mut findings: Vec<_> = outline.outboxes.iter().flat_map(settings).collect();
        let mut is_signed_on = false;
        if let Some(database) = &outline.database {
            let host = inspect::host(database).await;
            is_signed_on = host.is_signed_on;
            findings.extend(host.findings);
        }
        let mut needs = needs::Needs::default();
        for outbox in &outline.outboxes {
            let table = outbox.table.as_ref().filter(|_| is_signed_on);
            needs.add(outbox, table).await;
            findings.extend(registry(outbox).await);
            if let Some(pipeline) = &outbox.pipeline {
                findings.extend(protection::examine(pipeline, subject(outbox)).await);
            }
            findings.extend(match table {
                Some(table) => inspect::outbox(table, &subject(outbox)).await,
                None => vec![out_of_reach("tables", outbox)],
            });
        }
        for (name, inbox) in &outline.inboxes {
            findings.extend(inbox::examine(name, inbox, is_signed_on).await);
            inbox.iter().for_each(|inbox| needs.add_dead_letters(&inbox.dead_letter_topic));
        }
        if let Some(kafka) = &outline.kafka {
            findings.extend(cluster::examine(kafka, needs).await);
        }
        Self { outline, is_signed_on, findings }
    }

    /// Tries the store's contract on scratch tables, once in each library of side tables.
    pub async fn self_test(&mut self, stop: watch::Receiver<bool>) {
        let mut libraries = BTreeSet::new();
        for outbox in &self.outline.outboxes {
            let table = outbox.table.as_ref().filter(|_| self.is_signed_on);
            let Some((database, table)) = self.outline.database.as_ref().zip(table) else {
                self.findings.push(out_of_reach("self-test", outbox));
                continue;
            };
            if libraries.insert(inspect::state_library(table)) {
                let mut stop = stop.clone();
                let stop = async move { drop(stop.wait_for(|is_stopped| *is_stopped).await) };
                self.findings
                    .extend(inspect::self_test(database, table, &subject(outbox), stop).await);
            }
        }
    }
}

fn subject(outbox: &OutboxOutline) -> String {
    format!("outbox {}", outbox.name)
}

fn out_of_reach(check: &'static str, outbox: &OutboxOutline) -> Finding {
    Check::new(check, subject(outbox)).unknown(
        "not checked, for want of a sign-on or of a usable table name",
        "mend that, and run doctor again",
    )
}

async fn registry(outbox: &OutboxOutline) -> Option<Finding> {
    let check = Check::new("schema-registry", subject(outbox));
    let registry = outbox.registry.as_ref().filter(|_| outbox.mistake.is_none())?;
    let topic = outbox.router.as_ref()?.named_topics().next()?;
    Some(match registry.versions(&format!("{topic}-value")).await {
        Err(fault) if fault.scope() != Scope::Row => check.failed(&fault),
        _ => check.ok("it answers; `schemas check` asks it about each schema"),
    })
}

fn settings(outbox: &OutboxOutline) -> Vec<Finding> {
    let [settings, schemas] = ["settings", "schemas"].map(|name| Check::new(name, subject(outbox)));
    let schema_fault = outbox.schemas.as_ref().and_then(|loaded| loaded.as_ref().err());
    let settings = match outbox.mistake.as_ref().filter(|fault| Some(*fault) != schema_fault) {
        Some(fault) => settings.failed(fault),
        None => settings.ok("the settings are complete"),
    };
    let schemas = outbox.schemas.as_ref().map(|loaded| match loaded {
        Ok(loaded) => schemas.ok(format!("compiled: {}", loaded.names().len())),
        Err(fault) => schemas.failed(fault),
    });
    [settings].into_iter().chain(schemas).collect()
}

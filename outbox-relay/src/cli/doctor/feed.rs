//! The checks of one feed: its settings, its tables, its protection and its registry.

use outbox_core::{Fault, Scope, ports::Tables};

use super::{Check, CheckResult};
use crate::builder::feed::wiring::WiredFeed;

pub(super) async fn examine(
    name: &str,
    wired: &Result<WiredFeed, Fault>,
    is_signed_on: bool,
) -> Vec<CheckResult> {
    let subject = format!("feed {name}");
    let check = |name| Check::new(name, &subject);
    let (_, feed, store) = match wired {
        Ok(wired) => wired,
        Err(fault) => return vec![check("settings").failed(fault)],
    };
    let mut results = vec![check("settings").ok("the settings are complete")];
    if let Some(registry) = feed.records.registry.as_ref().or(feed.records.key_registry.as_ref()) {
        let topic = &feed.settings.tables[0].topic;
        results.push(match registry.client.versions(&format!("{topic}-value")).await {
            Err(fault) if fault.scope() != Scope::Row => check("schema-registry").failed(&fault),
            _ => check("schema-registry").ok("it answers"),
        });
    }
    if !is_signed_on {
        let remedy = "fix that, and run doctor again";
        results.push(check("tables").unknown("not checked, for want of a sign-on", remedy));
        return results;
    }
    results.extend(store.inspect(&subject).await);
    if !results.iter().any(CheckResult::is_problem) {
        results.push(match feed.check_layouts().await {
            Ok(()) => check("layout")
                .ok("the tables' columns suit the settings, and the consumers so far"),
            Err(fault) => check("layout").failed(&fault),
        });
    }
    if feed.journals.is_some() && !results.iter().any(CheckResult::is_problem) {
        results.push(match feed.check_gaps().await {
            Ok(()) => check("journal-position")
                .ok("every receiver that the feed needs is there, and it has met no gap"),
            Err(fault) => check("journal-position").failed(&fault),
        });
    } else if !results.iter().any(CheckResult::is_problem) {
        results.extend(feed.check_gaps().await.err().map(|fault| check("gap").failed(&fault)));
    }
    store.disconnect().await;
    results
}

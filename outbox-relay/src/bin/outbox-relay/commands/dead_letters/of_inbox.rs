//! The same commands for an inbox. A retry applies the record itself, so it needs no running relay.

use outbox_relay::{
    Fault, Scope,
    ops::inbox_dead_letters::{self, Retried},
};
use outbox_sql::{
    admin::Selection,
    inbox::{DeadRecord, InboxStore},
};
use serde_json::json;

use super::{Action, DeadLetters, Retry, SHOWN, extent, require_all};
use crate::{
    config::{Config, InboxSection},
    output::{count, fields, table},
};

impl DeadLetters {
    pub(super) async fn of_inbox(
        &self,
        config: &Config,
        section: &InboxSection,
    ) -> Result<(), Fault> {
        let database = config.database()?;
        let store = inbox_dead_letters::open(&section.inbox(), &database).await?;
        let (change, retry) = match &self.action {
            Action::List(list) => {
                let selection = list.filter.selection(list.include_resolved)?;
                return self
                    .print(&store, &selection, (list.after, list.limit), as_table)
                    .await
                    .map(drop);
            }
            Action::Show(filter) => {
                let limit = SHOWN.max(filter.ids.len() as u32);
                let found =
                    self.print(&store, &filter.selection(true)?, (None, limit), in_full).await?;
                return require_all(&filter.ids, found.iter().map(|it| it.id), "a dead letter");
            }
            Action::Retry(Retry { change, force }) => (change, Some(*force)),
            Action::Discard(change) => (change, None),
        };
        let selection = change.filter.selection(false)?;
        let mut page = store.dead_letters(&selection, None).await?;
        require_all(&selection.ids, page.iter().map(|it| it.id), "an open dead letter")?;
        // Matched, done, and those that a retry left: overtaken, refused again and gone.
        let (mut matched, mut done, mut left) = (0, 0, [0; 3]);
        while let Some(last) = page.last().map(|dead| dead.id) {
            matched += page.len() as u64;
            match (retry, change.dry_run) {
                (Some(false), true) => {
                    left[0] += page.iter().filter(|it| it.overtaken).count() as u64
                }
                (_, true) => {}
                (None, false) => {
                    done += store.discard(&Vec::from_iter(page.iter().map(|it| it.id))).await?
                }
                (Some(is_forced), false) => {
                    let (inbox, kafka) = (config.inbox(section)?, config.kafka()?);
                    for outcome in
                        inbox_dead_letters::retry(&inbox, (&database, &kafka), &page, is_forced)
                            .await?
                    {
                        *match outcome {
                            Retried::Applied => &mut done,
                            Retried::Overtaken => &mut left[0],
                            Retried::Refused => &mut left[1],
                            Retried::Gone => &mut left[2],
                        } += 1;
                    }
                }
            }
            page = store.dead_letters(&selection, Some(last)).await?;
        }
        let [overtaken, refused, gone] = left;
        let (verb, past) =
            if retry.is_some() { ("retry", "Retried") } else { ("discard", "Discarded") };
        let result = json!({
            "matched": matched, "resolved": done, "overtaken": overtaken, "refused": refused, "gone": gone,
            "dry_run": change.dry_run,
        });
        self.choice.show(&result, || match (matched, change.dry_run) {
            (0, _) => "No open dead letter matches.".into(),
            (_, true) => format!("Would {verb} {}.", count(matched - overtaken, "dead letter")),
            _ => format!("{past} {}.", count(done, "dead letter")),
        })?;
        require_none_left(left)
    }

    async fn print(
        &self,
        store: &InboxStore,
        selection: &Selection,
        (mut after, limit): (Option<i64>, u32),
        text: fn(&[DeadRecord]) -> String,
    ) -> Result<Vec<DeadRecord>, Fault> {
        let mut found = Vec::new();
        while found.len() < limit as usize {
            let page = store.dead_letters(selection, after).await?;
            let Some(last) = page.last() else { break };
            after = Some(last.id);
            found.extend(page);
        }
        found.truncate(limit as usize);
        let total = store.count_dead_letters(selection).await?;
        self.choice.show(&json!({ "total": total, "dead_letters": found }), || {
            match found.len() {
                0 => "No dead letters.".into(),
                shown => format!("{}\n{}", text(&found), extent(shown, total)),
            }
        })?;
        Ok(found)
    }
}

fn require_none_left(left: [u64; 3]) -> Result<(), Fault> {
    let kinds = [
        (
            "a later record with the same key, or for the same row, has been applied",
            "discard it, or add --force to apply it over the later one",
        ),
        ("the record is still refused", "`dead-letters list` says why"),
        ("Kafka no longer has the record", "have its producer send it again, and discard it"),
    ];
    let found = left.into_iter().zip(kinds).filter(|(number, _)| *number > 0);
    let (causes, remedies): (Vec<_>, Vec<_>) = found
        .map(|(number, (why, remedy))| {
            (format!("{} not applied, since {why}", count(number, "dead letter")), remedy)
        })
        .unzip();
    if causes.is_empty() {
        Ok(())
    } else {
        Err(Fault::new(Scope::Row, causes.join("; "), remedies.join("; ")))
    }
}

fn state(dead: &DeadRecord) -> String {
    dead.state.clone() + if dead.overtaken && dead.state == "open" { ", overtaken" } else { "" }
}

fn as_table(found: &[DeadRecord]) -> String {
    let rows = found.iter().map(|dead| {
        let place = format!("{}/{}/{}", dead.topic, dead.partition, dead.offset);
        let since = dead.dead_at.clone().unwrap_or_default();
        [
            dead.id.to_string(),
            place,
            dead.event_type.clone(),
            dead.reason.clone(),
            state(dead),
            since,
            dead.detail.clone(),
        ]
    });
    table(
        ["Id", "Topic/partition/offset", "Event type", "Reason", "State", "Since", "Detail"],
        rows,
    )
}

fn in_full(found: &[DeadRecord]) -> String {
    let one = |dead: &DeadRecord| {
        let lines = [
            (
                "Record",
                format!("offset {} in partition {} of {}", dead.offset, dead.partition, dead.topic),
            ),
            ("Event id", dead.event_id.clone()),
            ("Event type", dead.event_type.clone()),
            ("Since", dead.dead_at.clone().unwrap_or_default()),
            ("State", state(dead)),
            ("Reason", dead.reason.clone()),
            ("Detail", dead.detail.clone()),
        ];
        format!("Dead letter {}\n{}\n", dead.id, fields(lines))
    };
    Vec::from_iter(found.iter().map(one)).join("\n")
}

mod of_inbox;

use clap::{
    Args, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use outbox_relay::{Fault, Reason, Scope};
use outbox_sql::admin::{Admin, Resolution, Selection, StoredDeadLetter};
use serde_json::json;

use super::{
    Cli,
    shared::{Choice, admin, outlook},
};
use crate::output::{Progress, count, fields, table};

/// List, show, retry or discard dead letters
#[derive(Args)]
#[command(after_help = "Examples:
  outbox-relay dead-letters list --reason schema-violation
  outbox-relay dead-letters show 1042
  outbox-relay dead-letters retry --event-type OrderCreated --dry-run
  outbox-relay dead-letters discard 1042 1057
  outbox-relay dead-letters retry --inbox payments --all")]
pub struct DeadLetters {
    #[command(flatten)]
    choice: Choice,

    /// Which inbox, where the configuration has several, or an outbox too
    #[arg(long, global = true, value_name = "NAME", conflicts_with = "outbox")]
    inbox: Option<String>,

    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List the open dead letters, oldest row first
    #[command(after_help = "Example:\n  outbox-relay dead-letters list --reason schema-violation")]
    List(List),
    /// Show dead letters in full, open or not
    #[command(after_help = "Example:\n  outbox-relay dead-letters show 1042")]
    Show(Filter),
    /// Put open dead letters through validation again, and send or apply those that pass
    #[command(
        after_help = "Example:\n  outbox-relay dead-letters retry --event-type OrderCreated --dry-run"
    )]
    Retry(Retry),
    /// Give open dead letters up, which frees their aggregates
    #[command(after_help = "Example:\n  outbox-relay dead-letters discard 1042 1057")]
    Discard(Change),
}

#[derive(Args)]
struct Filter {
    /// Only these, by OUTBOX_ID or, for an inbox, by the id that `list` shows
    #[arg(value_name = "ID", value_delimiter = ',')]
    ids: Vec<i64>,

    /// Only those with this reason
    #[arg(long, ignore_case = true, value_parser = reasons())]
    reason: Option<Reason>,

    /// Only those of this event type
    #[arg(long, value_name = "TYPE")]
    event_type: Option<String>,
}

#[derive(Args)]
struct List {
    #[command(flatten)]
    filter: Filter,

    /// Also list those that were retried or discarded
    #[arg(long)]
    include_resolved: bool,

    /// The most to list
    #[arg(long, default_value_t = SHOWN, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    limit: u32,

    /// Start after this row
    #[arg(long, value_name = "ID")]
    after: Option<i64>,
}

#[derive(Args)]
struct Change {
    #[command(flatten)]
    filter: Filter,

    /// Every open dead letter
    #[arg(long, conflicts_with = "Filter", required_unless_present = "Filter")]
    all: bool,

    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args)]
struct Retry {
    #[command(flatten)]
    change: Change,

    /// For an inbox: apply a record even if a later one with its key has been applied
    #[arg(long)]
    force: bool,
}

const SHOWN: u32 = 100;

impl DeadLetters {
    pub async fn execute(&self, cli: &Cli) -> Result<(), Fault> {
        let config = cli.configure()?;
        if self.inbox.is_some() || config.outboxes.is_empty() && self.choice.outbox.is_none() {
            let section = config.chosen_inbox(self.inbox.as_deref())?;
            return self.of_inbox(&config, section).await.map_err(|fault| section.blame(fault));
        }
        let section = config.chosen_outbox(self.choice.outbox.as_deref())?;
        let admin = admin(section, &config.database()?).await?;
        match &self.action {
            Action::List(list) => self.list(&admin, list).await,
            Action::Show(filter) => self.show(&admin, filter).await,
            Action::Retry(Retry { change, .. }) => {
                self.resolve(&admin, change, Resolution::Retry).await
            }
            Action::Discard(change) => self.resolve(&admin, change, Resolution::Discard).await,
        }
    }

    async fn list(&self, admin: &Admin, list: &List) -> Result<(), Fault> {
        let selection = list.filter.selection(list.include_resolved)?;
        let found = first(admin, &selection, list.after, list.limit).await?;
        let total = total(admin, &selection).await?;
        self.choice.show(&json!({ "total": total, "dead_letters": found }), || {
            let header = ["Id", "Event type", "Aggregate", "Reason", "State", "Since", "Detail"];
            let rows = found.iter().cloned().map(|dead| {
                let StoredDeadLetter { event_type, aggregate_id, reason, state, detail, .. } = dead;
                let since = dead.dead_at.unwrap_or_default();
                [dead.id.to_string(), event_type, aggregate_id, reason, state, since, detail]
            });
            if found.is_empty() {
                return "No dead letters.".into();
            }
            format!("{}\n{}", table(header, rows), extent(found.len(), total))
        })
    }

    async fn show(&self, admin: &Admin, filter: &Filter) -> Result<(), Fault> {
        let selection = filter.selection(true)?;
        let found = first(admin, &selection, None, SHOWN.max(filter.ids.len() as u32)).await?;
        let total = total(admin, &selection).await?;
        self.choice.show(&json!({ "total": total, "dead_letters": found }), || {
            let shown: String = found.iter().map(in_full).collect();
            shown + &extent(found.len(), total)
        })?;
        require_all(&filter.ids, found.iter().map(|it| it.id), "a dead letter")
    }

    async fn resolve(&self, admin: &Admin, change: &Change, to: Resolution) -> Result<(), Fault> {
        let selection = change.filter.selection(false)?;
        let mut page = admin.dead_letters(&selection, None).await?;
        require_all(&selection.ids, page.iter().map(|it| it.id), "an open dead letter")?;
        let (mut matched, mut requested) = (0, 0);
        let progress = Progress::new("Dead letters", Some(total(admin, &selection).await?));
        while let Some(last) = page.last().map(|dead| dead.id) {
            progress.advance(page.len() as u64);
            matched += page.len() as u64;
            if !change.dry_run {
                let ids: Vec<_> = page.iter().map(|dead| dead.id).collect();
                requested += admin.resolve(&ids, to).await?;
            }
            page = admin.dead_letters(&selection, Some(last)).await?;
        }
        drop(progress);
        let has_owner = admin.owner().await?.is_some();
        let verb = if to == Resolution::Retry { "retry" } else { "discard" };
        let result = json!({
            "matched": matched, "requested": requested, "dry_run": change.dry_run, "has_owner": has_owner,
        });
        self.choice.show(&result, || match (matched, change.dry_run) {
            (0, _) => "No open dead letter matches.".into(),
            (_, true) => format!("Would {verb} {}.", count(matched, "dead letter")),
            _ => format!(
                "Asked to {verb} {}. {}",
                count(requested, "dead letter"),
                outlook(has_owner)
            ),
        })?;
        if change.dry_run || requested == matched {
            return Ok(());
        }
        Err(Fault::new(
            Scope::Row,
            format!(
                "the rows of {} are pending or gone",
                count(matched - requested, "dead letter")
            ),
            "try again in a moment; discard a dead letter whose row was deleted",
        ))
    }
}

impl Filter {
    fn selection(&self, in_any_state: bool) -> Result<Selection, Fault> {
        if self.ids.len() > Selection::MAX_IDS {
            let cause = format!("more than {} ids are given", Selection::MAX_IDS);
            return Err(Fault::new(Scope::Configuration, cause, "use --reason or --event-type"));
        }
        let (ids, event_type) = (self.ids.clone(), self.event_type.clone());
        Ok(Selection { ids, reason: self.reason, event_type, in_any_state })
    }
}

fn reasons() -> impl TypedValueParser<Value = Reason> {
    let all = || {
        let further = Reason::OF_INBOXES.into_iter().filter(|it| !Reason::OF_OUTBOXES.contains(it));
        Reason::OF_OUTBOXES.into_iter().chain(further)
    };
    PossibleValuesParser::new(all().map(Reason::as_str)).try_map(move |name| {
        all().find(|reason| reason.as_str().eq_ignore_ascii_case(&name)).ok_or("no such reason")
    })
}

async fn first(
    admin: &Admin,
    selection: &Selection,
    mut after: Option<i64>,
    limit: u32,
) -> Result<Vec<StoredDeadLetter>, Fault> {
    let mut found = Vec::new();
    while found.len() < limit as usize {
        let page = admin.dead_letters(selection, after).await?;
        let Some(last) = page.last() else { break };
        after = Some(last.id);
        found.extend(page);
    }
    found.truncate(limit as usize);
    Ok(found)
}

async fn total(admin: &Admin, selection: &Selection) -> Result<u64, Fault> {
    Ok(admin.count_dead_letters(selection).await?.iter().map(|(_, count)| count).sum())
}

fn extent(shown: usize, total: u64) -> String {
    let all = count(total, "dead letter");
    if shown as u64 >= total {
        return format!("{all}.");
    }
    format!("{shown} of {all}. `list` takes --limit and --after for the others.")
}

fn require_all(
    ids: &[i64],
    found: impl Iterator<Item = i64> + Clone,
    what: &str,
) -> Result<(), Fault> {
    match ids.iter().find(|id| found.clone().all(|it| it != **id)) {
        None => Ok(()),
        Some(id) => Err(Fault::new(
            Scope::Row,
            format!("row {id} is not {what} that matches"),
            "see `outbox-relay dead-letters list --include-resolved`",
        )),
    }
}

fn in_full(dead: &StoredDeadLetter) -> String {
    let lines = [
        ("Event id", dead.event_id.as_str()),
        ("Event type", &dead.event_type),
        ("Aggregate", &dead.aggregate_id),
        ("Meant for", dead.topic.as_deref().unwrap_or("no topic")),
        ("Since", dead.dead_at.as_deref().unwrap_or_default()),
        ("State", &dead.state),
        ("Reason", &dead.reason),
        ("Detail", &dead.detail),
    ];
    format!("Row {}\n{}\n\n", dead.id, fields(lines))
}

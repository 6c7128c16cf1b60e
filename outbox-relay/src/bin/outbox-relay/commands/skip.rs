use clap::Args;
use outbox_relay::{AfterDeadLetter, Fault, Scope};
use serde_json::json;

use super::{
    Cli,
    shared::{Choice, admin, outlook},
};
use crate::output::{count, table};

/// Have the owner dead-letter pending rows that can never go
#[derive(Args)]
#[command(after_help = "Examples:
  outbox-relay skip 1042 --dry-run
  outbox-relay skip 1042 1043

`status` names the first pending row. `dead-letters retry` undoes a skip.")]
pub struct Skip {
    /// The rows, by OUTBOX_ID
    #[arg(value_name = "ID", required = true, value_delimiter = ',')]
    ids: Vec<i64>,

    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    choice: Choice,
}

impl Skip {
    pub async fn execute(&self, cli: &Cli) -> Result<(), Fault> {
        let config = cli.configure()?;
        let section = config.chosen_outbox(self.choice.outbox.as_deref())?;
        let admin = admin(section, &config.database()?).await?;
        // A mistyped id shows before anything is changed.
        let mut rows = Vec::new();
        for &id in &self.ids {
            rows.push(admin.first_pending(id, id).await?.ok_or_else(|| not_pending(id))?);
        }
        for row in rows.iter().filter(|_| !self.dry_run) {
            if !admin.skip(row.id).await? {
                return Err(not_pending(row.id));
            }
        }
        let has_owner = admin.owner().await?.is_some();
        let result = json!({ "rows": rows, "dry_run": self.dry_run, "has_owner": has_owner });
        self.choice.show(&result, || {
            let cells =
                rows.iter().cloned().map(|it| [it.id.to_string(), it.event_type, it.aggregate_id]);
            let table = table(["Id", "Event type", "Aggregate"], cells);
            let rows = count(rows.len() as u64, "row");
            if self.dry_run {
                return format!("{table}\nWould skip {rows}.");
            }
            let hold = match section.after_dead_letter.unwrap_or_default() {
                AfterDeadLetter::HoldAggregate => {
                    "\nIts aggregate then waits for `outbox-relay dead-letters discard`."
                }
                _ => "",
            };
            format!("{table}\nAsked to skip {rows}. {}{hold}", outlook(has_owner))
        })
    }
}

fn not_pending(id: i64) -> Fault {
    let cause = format!("row {id} is not pending");
    Fault::new(Scope::Row, cause, "check the id: only a committed, unpublished row can be skipped")
}

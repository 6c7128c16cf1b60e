use clap::Args;
use outbox_relay::{Fault, Scope};
use outbox_sql::capture::{MissingSchemas, Request, Script};

use super::Cli;
use crate::{
    config::{Config, OutboxSection},
    output::{count, print},
};

/// Print, or create, triggers that write a table's changes into the outbox
#[derive(Args)]
#[command(after_help = "Examples:
  outbox-relay capture ORDERLIB.ORDERS --key ORDERID --apply
  outbox-relay capture ORDERLIB.ORDERLINES --key ORDERID,LINENO --write-schemas > triggers.sql
  outbox-relay capture ORDERLIB.CUSMST --key CUSNO --columns NAME,CITY --event-prefix Customer
  outbox-relay capture ORDERLIB.ORDERS --remove --apply

A trigger that fails makes the write to its table fail.")]
pub struct Capture {
    /// The table whose inserts, updates and deletes become events
    table: String,

    /// The columns that make the aggregate id, with commas between them
    #[arg(long, value_name = "COLUMNS", required_unless_present = "remove")]
    key: Vec<String>,

    /// The columns to capture beside the key's [default: all]
    #[arg(long, value_name = "COLUMNS")]
    columns: Vec<String>,

    /// What comes before Inserted, Updated and Deleted in an event type [default: the table's name]
    #[arg(long, value_name = "NAME")]
    event_prefix: Option<String>,

    /// The events' schemaVersion. Raise it when the columns change
    #[arg(long, value_name = "VERSION", default_value = "1.0")]
    schema_version: String,

    /// Which outbox, where the configuration has several
    #[arg(long, value_name = "NAME")]
    outbox: Option<String>,

    /// Write the schemas into the outbox's folder, and run the script
    #[arg(long)]
    apply: bool,

    /// Write the schemas, and leave the script for an administrator to run
    #[arg(long, conflicts_with = "apply")]
    write_schemas: bool,

    /// Drop the table's triggers instead. The schemas stay
    #[arg(long)]
    #[arg(conflicts_with_all = ["key", "columns", "event_prefix", "schema_version", "write_schemas"])]
    remove: bool,
}

impl Capture {
    pub async fn execute(&self, cli: &Cli) -> Result<(), Fault> {
        let config = cli.configure()?;
        let section = config.chosen_outbox(self.outbox.as_deref())?;
        let outbox = section.table(&config.database()?).map_err(|fault| section.blame(fault))?;
        let script = if self.remove {
            Script::removing(&outbox, &self.table).await?
        } else {
            Script::creating(&outbox, &self.request()).await?
        };
        if script.statements.is_empty() {
            return print(format!("-- The table has no triggers for the outbox {}.", section.name));
        }
        require_one_topic(&script, &config, section)?;
        // First, since an event without its schema would become a dead letter.
        self.provide_schemas(&script, &config, section)?;
        if self.apply {
            script.apply().await?;
            let done = if self.remove { "Removed the triggers of" } else { "Capturing" };
            let statements = count(script.statements.len() as u64, "statement");
            return print(format!("-- {done} {}: ran {statements}.", self.table.trim()));
        }
        script.statements.iter().try_for_each(|statement| print(format!("{statement};\n")))?;
        print("-- The database was not changed. With --apply, the command runs this script.")
    }

    fn request(&self) -> Request<'_> {
        Request {
            table: &self.table,
            key: &self.key,
            columns: &self.columns,
            event_prefix: self.event_prefix.as_deref(),
            schema_version: self.schema_version.trim(),
        }
    }

    fn provide_schemas(
        &self,
        script: &Script<'_>,
        config: &Config,
        section: &OutboxSection,
    ) -> Result<(), Fault> {
        match config.schemas_folder(section) {
            Some(folder) => {
                let missing = MissingSchemas::find(&script.schemas, &folder)?;
                if self.apply || self.write_schemas {
                    let written = missing.write()?;
                    return written
                        .iter()
                        .try_for_each(|path| print(format!("-- Wrote {path:?}.")));
                }
            }
            None if self.write_schemas => {
                let cause = format!("the outbox {} has no schemas folder", section.name);
                return Err(Fault::new(Scope::Configuration, cause, "set `schemas`"));
            }
            None => {}
        }
        script.schemas.iter().try_for_each(|schema| {
            print(format!("-- The schema {}:\n-- {}\n", schema.file_name(), schema.document))
        })
    }
}

/// Order holds only within a topic, so with several a row's delete could overtake its insert.
fn require_one_topic(
    script: &Script<'_>,
    config: &Config,
    section: &OutboxSection,
) -> Result<(), Fault> {
    let (Some(first), Some(_)) = (script.schemas.first(), &section.topic) else { return Ok(()) };
    let router = config.router(section)?;
    let topic = router.topic_for(&first.event_type);
    if script.schemas.iter().all(|schema| router.topic_for(&schema.event_type) == topic) {
        return Ok(());
    }
    let routes = script.schemas.iter().map(|schema| format!("{} = \"TOPIC\"", schema.event_type));
    Err(section.blame(Fault::new(
        Scope::Configuration,
        "this table's inserts, updates and deletes would go to different topics, \
         where a delete can overtake its insert",
        format!("give them one topic: routes = {{ {} }}", Vec::from_iter(routes).join(", ")),
    )))
}

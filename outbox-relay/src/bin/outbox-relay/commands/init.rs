use std::collections::BTreeSet;

use clap::Args;
use outbox_relay::Fault;

use super::{Cli, init_kafka};
use crate::{
    config::Config,
    output::{count, print},
};

/// Print, or run, the DDL for whatever the database lacks
#[derive(Args)]
#[command(after_help = "Examples:
  outbox-relay init > missing.sql
  outbox-relay init --apply
  outbox-relay init --kafka --principal relay")]
pub struct Init {
    /// Run the DDL
    #[arg(long, conflicts_with_all = ["kafka", "principal", "replicas"])]
    apply: bool,

    /// Print the commands that create Kafka's topics and ACLs instead, and connect to nothing
    #[arg(long)]
    kafka: bool,

    /// Whom the ACLs are for, such as relay or User:CN=relay [default: sasl.username]
    #[arg(long, requires = "kafka", value_name = "NAME")]
    principal: Option<String>,

    /// How many brokers keep a copy of each topic. Give 1 for a single test broker
    #[arg(long, requires = "kafka", value_name = "COUNT", default_value_t = 3)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    replicas: u16,
}

impl Init {
    pub async fn execute(&self, cli: &Cli) -> Result<(), Fault> {
        let config = cli.configure()?;
        if self.kafka {
            print(init_kafka::script(&config, self.principal.as_deref(), self.replicas)?)
        } else {
            self.complete_database(&config).await
        }
    }

    async fn complete_database(&self, config: &Config) -> Result<(), Fault> {
        let database = config.database()?;
        let (mut tables, mut missing) = (Vec::new(), Vec::new());
        // Every table is looked at first, so that a wrong one shows before anything is created.
        for outbox in &config.outboxes {
            let table = outbox.table(&database).map_err(|fault| outbox.blame(fault))?;
            missing.extend(table.missing_ddl().await.map_err(|fault| outbox.blame(fault))?);
            tables.push((outbox, table));
        }
        for section in &config.inboxes {
            let statements = section.inbox().missing_ddl(&database).await;
            missing.extend(statements.map_err(|fault| section.blame(fault))?);
        }
        // Those of one library share the relay's own tables.
        let mut listed = BTreeSet::new();
        missing.retain(|statement| listed.insert(statement.clone()));
        if missing.is_empty() {
            return print("-- Nothing is missing.");
        }
        if !self.apply {
            print_statements(&missing)?;
            return print("-- Nothing was changed. `outbox-relay init --apply` runs this script.");
        }
        let mut total = 0;
        for (outbox, table) in tables {
            let statements = table.create_missing().await.map_err(|fault| outbox.blame(fault))?;
            print_statements(&statements)?;
            total += statements.len() as u64;
        }
        for section in &config.inboxes {
            let statements = section.inbox().create_missing(&database).await;
            let statements = statements.map_err(|fault| section.blame(fault))?;
            print_statements(&statements)?;
            total += statements.len() as u64;
        }
        print(format!("-- Ran {}.", count(total, "statement")))
    }
}

fn print_statements(statements: &[String]) -> Result<(), Fault> {
    statements.iter().try_for_each(|statement| print(format!("{statement};\n")))
}

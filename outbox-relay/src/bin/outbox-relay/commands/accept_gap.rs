use clap::Args;
use outbox_relay::Fault;
use serde_json::json;

use super::Cli;
use crate::output::{print, print_json};

/// Let a feed that has stopped at a gap in its journal or ids go on without the missing changes
#[derive(Args)]
#[command(after_help = "Example:
  outbox-relay accept-gap customers

Any missing change then stays missing. `outbox-relay snapshot` also makes the
feed go on, and makes the topic equal to the table again. A later gap stops the feed again.")]
pub struct AcceptGap {
    /// The feed's name
    feed: String,
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

impl AcceptGap {
    pub async fn execute(&self, cli: &Cli) -> Result<(), Fault> {
        let config = cli.configure()?;
        let name = &config.chosen_feed(Some(&self.feed))?.name;
        let gap =
            config.servers()?.add_to(config.plain_relay()).feed_admin(name)?.accept_gap().await?;
        match self.json {
            true => print_json(&json!({ "feed": name, "gap": gap })),
            false => {
                print(format!("Accepted that {gap}. The feed goes on when its owner next tries."))
            }
        }
    }
}

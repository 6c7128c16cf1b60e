//! An operator's access to a feed: its status, and new snapshots.

use outbox_core::{
    Fault, JournalProgress, Scope, SnapshotProgress,
    feed::{accept_gap, request_snapshot, waiting_tables},
};
use outbox_sql::feed::FeedStore;
use serde::{Deserialize, Serialize};

use super::{ReplicaOverview, ReportedFault};
use crate::builder::{RelayBuilder, check::wrong};

/// An operator's access to one feed, from [`RelayBuilder::feed_admin`]. It needs only the database.
pub struct FeedAdmin {
    name: String,
    pub(super) store: FeedStore,
}

/// What `outbox-relay status` shows of a feed.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct FeedOverview {
    /// The feed's name.
    pub name: String,
    /// Whether an operator has paused it.
    pub paused: bool,
    /// The replica whose lease has not run out.
    pub owner: Option<String>,
    /// The owner, and then the standbys.
    pub replicas: Vec<ReplicaOverview>,
    /// What the owner reports. This is empty while there is no owner.
    #[serde(flatten)]
    pub reported: FeedReport,
    /// The tables whose snapshot is asked for or under way, or that the feed has yet to meet.
    pub waiting_tables: Vec<String>,
}

/// What only a feed's owner knows, and writes into its lease.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct FeedReport {
    /// Its [`State`](crate::State), such as `relaying`.
    pub state: Option<String>,
    /// Why it is stalled or holding.
    pub fault: Option<ReportedFault>,
    /// How long the oldest change that is not yet read has waited.
    pub lag_seconds: Option<f64>,
    /// The snapshot that is under way.
    pub snapshot: Option<SnapshotProgress>,
    /// The state of its journals, if it follows any.
    pub journal: Option<JournalProgress>,
}

impl RelayBuilder {
    /// An operator's access to a feed that was added. It stays usable after [`Self::build`].
    pub fn feed_admin(&self, name: &str) -> Result<FeedAdmin, Fault> {
        if self.queue_feeds.iter().any(|feed| feed.name == name) {
            return Err(wrong(
                format!("the feed {name} reads MQ, so it has no tables to copy"),
                "use `status`, or MQ's own tools",
            ));
        }
        let feed = self.feeds.iter().find(|feed| feed.name == name);
        let feed = feed.ok_or_else(|| wrong(format!("there is no feed {name}"), "add it first"))?;
        let store = feed.store(self.required_database()?).map_err(feed.label())?;
        Ok(FeedAdmin { name: name.into(), store })
    }
}

impl FeedAdmin {
    /// Creates the relay's own tables for the feed where they are missing, as
    /// `outbox-relay init --apply` does, and gives the statements it ran.
    pub async fn create_missing(&self) -> Result<Vec<String>, Fault> {
        self.store.create_missing().await.map_err(self.label())
    }

    /// Reads the owner, its state, and how far the snapshots have come.
    pub async fn status(&self) -> Result<FeedOverview, Fault> {
        let read = async {
            self.store.require_tables().await?;
            let owner = self.store.owner().await?;
            let replicas = self.store.replicas(owner.as_ref()).await?;
            let (owner, status) = owner.map(|owner| (owner.name, owner.status)).unzip();
            Ok(FeedOverview {
                name: self.name.clone(),
                paused: self.store.is_paused().await?,
                owner,
                replicas: replicas.into_iter().map(ReplicaOverview::new).collect(),
                reported: status
                    .and_then(|it| FeedReport::deserialize(it).ok())
                    .unwrap_or_default(),
                waiting_tables: waiting_tables(&*self.store.progress(), &self.store.table_names())
                    .await?,
            })
        };
        read.await.map_err(self.label())
    }

    /// Asks the owner to copy one table again, or all, and gives their names. The copy ends with
    /// tombstones for the keys that the topic holds and the table lacks. It also accepts a changed
    /// layout. Without an owner, the next one acts on the request.
    pub async fn snapshot(&self, table: Option<&str>) -> Result<Vec<String>, Fault> {
        let request = async {
            let mut names = self.store.table_names();
            if let Some(table) = table {
                let unknown = || {
                    wrong(
                        format!("it has no table {table}"),
                        format!("choose from {}", names.join(", ")),
                    )
                };
                names = vec![names[self.store.table_number(table).ok_or_else(unknown)?].clone()];
            }
            self.store.require_tables().await?;
            request_snapshot(&*self.store.progress(), &names).await.map(|()| names)
        };
        request.await.map_err(self.label())
    }

    /// Lets a feed that has stopped at a gap in its journal or ids go on without the missing changes, and
    /// gives that gap. It fails if there is none. A later gap stops the feed again.
    pub async fn accept_gap(&self) -> Result<String, Fault> {
        let accept = async {
            self.store.require_tables().await?;
            let remedy = "`outbox-relay status` shows whether it has stopped for another cause";
            accept_gap(&*self.store.progress())
                .await?
                .ok_or_else(|| Fault::new(Scope::Row, "it has not stopped at a gap", remedy))
        };
        accept.await.map_err(self.label())
    }

    pub(super) fn label(&self) -> impl Fn(Fault) -> Fault {
        |fault| fault.context(format_args!("feed {}", self.name))
    }
}

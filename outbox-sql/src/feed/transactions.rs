//! Lists the open transactions that a poll must not pass.

use std::time::Duration;

use jiff::SignedDuration;
use outbox_core::{
    Changes, Fault, Scope,
    ports::{Age, OpenTransaction, TransactionIds},
};

use super::{
    FeedStore,
    plan::{Plan, Polled},
};
use crate::{
    connection::{ErrorKind, unless_denied},
    dialect::{Dialect, ErrorClass},
    sql::{Fetch, NAME, Sql, TIMESTAMP},
};

const OR_A_FIXED_LAG: &str =
    "or set fixed_lag, which loses the rows of any transaction that lasts longer";

impl FeedStore {
    pub(super) async fn list_transactions(&self) -> Result<Vec<OpenTransaction>, Fault> {
        match self.connection().dialect {
            Dialect::Db2i => self.commitment_definitions().await,
            Dialect::Postgres => self.sessions().await,
            _ => self.only_writer().await,
        }
    }

    /// On PostgreSQL each session writes its own zone's time into a timestamp without a zone.
    pub(super) fn has_session_zones(&self, plan: &Plan) -> bool {
        self.connection().dialect == Dialect::Postgres
            && matches!(plan.polled, Some(Polled::Timestamp(_)))
            && !plan.layout.has_zoned_stamps
    }

    /// A snapshot also lists the transactions of other databases, which must not hold the feed.
    pub(super) async fn read_transaction_ids(
        &self,
        table: usize,
    ) -> Result<Option<TransactionIds>, Fault> {
        if !self.has_session_zones(&*self.plan(table, false).await?) {
            return Ok(None);
        }
        let select = Sql::new(
            "SELECT txid_snapshot_xmax(S), X FROM txid_current_snapshot() S \
             LEFT JOIN txid_snapshot_xip(S) X ON (X & 4294967295)::text NOT IN (\
             SELECT backend_xid::text FROM pg_stat_activity \
             WHERE datname <> current_database() AND backend_xid IS NOT NULL \
             UNION ALL SELECT transaction::text FROM pg_prepared_xacts WHERE database <> current_database())",
        );
        let rows = self.connection().query(select, [Fetch::Integer; 2]).await?;
        let open = rows.iter().filter_map(|[_, id]| id.integer()).collect();
        Ok(rows
            .first()
            .and_then(|[next, _]| next.integer())
            .map(|next| TransactionIds { open, next }))
    }

    /// A job that waits for a lock counts too, since its statement has read the clock already.
    async fn commitment_definitions(&self) -> Result<Vec<OpenTransaction>, Fault> {
        let (connection, syntax) = (self.connection(), self.connection().syntax());
        // Without the authority, the view leaves out other users' jobs and reports no error.
        let authority = Sql::new(
            "SELECT QSYS2.SQL_CHECK_SPECIAL_AUTHORITY('*JOBCTL') + QSYS2.SQL_CHECK_FUNCTION_USAGE('QIBM_DB_SYSMON') \
             + QSYS2.SQL_CHECK_FUNCTION_USAGE('QIBM_DB_SQLADM') FROM SYSIBM.SYSDUMMY1",
        );
        let authority = unless_denied(connection.query_value(authority, Fetch::Integer).await)?;
        if authority.is_none_or(|it| it.count() == 0) {
            let remedy = format!(
                "run CHGFCNUSG FCNID(QIBM_DB_SYSMON) USER(name) USAGE(*ALLOWED), or give the profile *JOBCTL; {OR_A_FIXED_LAG}"
            );
            return Err(hidden(
                "the relay's profile may not see other jobs' transactions",
                &remedy,
            ));
        }
        let [since, now] =
            ["STATE_TIMESTAMP", syntax.local_now()].map(|it| syntax.timestamp_text(it));
        let select = Sql::new(format!(
            "SELECT JOB_NAME, LOGICAL_UNIT_OF_WORK_ID, {since}, {now} FROM QSYS2.DB_TRANSACTION_INFO \
             WHERE LOCAL_CHANGES_PENDING = 'YES' OR JOB_NAME IN (SELECT J.JOB_NAME \
             FROM TABLE(QSYS2.ACTIVE_JOB_INFO()) J WHERE J.JOB_STATUS IN ('LCKW', 'LSPW'))"
        ));
        let rows = connection.query(select, [NAME, NAME, TIMESTAMP, TIMESTAMP]).await?;
        let open = rows.into_iter().map(|[job, unit_of_work, since, now]| {
            let (job, age) = (job.trimmed(), now.timestamp().zip(since.timestamp()));
            // A start in the future is from before the clock went back.
            let age = age.map(|(now, since)| now.duration_since(since));
            let age = age
                .map(|it| if it.as_secs() < 0 { it + SignedDuration::from_hours(1) } else { it });
            let age = age.map_or(Age::Unknown, |it| Age::Reported(it.unsigned_abs()));
            OpenTransaction {
                id: format!("{job} {}", unit_of_work.trimmed()),
                name: format!("the job {job}"),
                age,
            }
        });
        Ok(open.collect())
    }

    /// `now()` is a transaction's start, so even one that has written nothing yet counts. An id is
    /// only ever taken under a writer's lock.
    async fn sessions(&self) -> Result<Vec<OpenTransaction>, Fault> {
        let writes = match self.settings.changes {
            Changes::Id => " AND pid IN (SELECT pid FROM pg_locks WHERE mode = 'RowExclusiveLock')",
            _ => "",
        };
        // Each age is the greater of two, in case the local clock has just been put forward.
        let select = Sql::new(format!(
            "SELECT 'authority', NULL, NULL::bigint WHERE NOT pg_has_role('pg_read_all_stats', 'USAGE') \
             UNION ALL SELECT CASE WHEN state = 'disabled' THEN 'untracked' ELSE pid || ' ' || EXTRACT(EPOCH FROM xact_start) END, \
             'the session ' || pid, (1000 * EXTRACT(EPOCH FROM GREATEST(clock_timestamp() - xact_start, \
             clock_timestamp()::timestamp - xact_start::timestamp)))::bigint FROM pg_stat_activity \
             WHERE datname = current_database() AND pid <> pg_backend_pid() \
             AND backend_type NOT IN ('autovacuum worker', 'parallel worker', 'walsender') \
             AND (xact_start IS NOT NULL OR state = 'disabled'){writes} \
             UNION ALL SELECT 'prepared ' || transaction, 'the prepared transaction ' || transaction, NULL \
             FROM pg_prepared_xacts WHERE database = current_database()"
        ));
        let rows = self.connection().query(select, [NAME, NAME, Fetch::Integer]).await?;
        let open = rows.into_iter().map(|[id, name, millis]| match id.text() {
            id if id == "authority" => Err(hidden(
                "the relay's user may not see other users' transactions",
                &format!("run GRANT pg_read_all_stats TO that user; {OR_A_FIXED_LAG}"),
            )),
            id if id == "untracked" => Err(hidden(
                "PostgreSQL does not show when transactions begin",
                &format!("set track_activities = on; {OR_A_FIXED_LAG}"),
            )),
            id => {
                let age =
                    millis.integer().map(|it| Duration::from_millis(it.max(0).unsigned_abs()));
                Ok(OpenTransaction {
                    id,
                    name: name.text(),
                    age: age.map_or(Age::Unknown, Age::Exact),
                })
            }
        });
        open.collect()
    }

    /// SQLite has one writer at a time, so no other is at work when the relay can write.
    async fn only_writer(&self) -> Result<Vec<OpenTransaction>, Fault> {
        match self.connection().execute(self.cursors.update_of_nothing()).await {
            Ok(_) => Ok(Vec::new()),
            Err(error)
                if error.kind == ErrorKind::Sql && error.class == ErrorClass::LockTimeout =>
            {
                Ok(vec![OpenTransaction {
                    id: "writer".into(),
                    name: "another program".into(),
                    age: Age::Unknown,
                }])
            }
            Err(error) => Err(error.fault),
        }
    }
}

fn hidden(cause: &str, remedy: &str) -> Fault {
    Fault::new(
        Scope::Setup,
        format!("{cause}, so a poll could pass rows that are committed late"),
        remedy,
    )
}

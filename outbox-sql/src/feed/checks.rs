//! The checks of a feed's tables, before a start and for `doctor`. None changes anything.

use outbox_core::{Changes, Fault, model::Form};

use super::{
    FeedStore,
    plan::{Field, Plan, Polled},
};
use crate::{
    checks::{self, AccessChecks, Check, CheckResult},
    connection::unless_denied,
    dialect::{Dialect, ErrorClass, TableName},
    layout::{Needed, Right},
    sql::Sql,
};

impl FeedStore {
    /// Runs every check. Call it only after a sign-on has succeeded.
    pub async fn inspect(&self, subject: &str) -> Vec<CheckResult> {
        let (check, access) = (Check::new("tables", subject), self.access(subject));
        let mut results = match self.require_tables().await {
            Ok(()) => {
                [vec![check.ok("the relay's own tables are there")], self.own_tables(&access).await]
                    .concat()
            }
            Err(fault) => vec![check.failed(&fault)],
        };
        let has_own_tables = !results.iter().any(CheckResult::is_problem);
        // If one table has a flaw, each is read by itself to find it.
        let is_read = self.read_plans(&Vec::from_iter(0..self.tables.len())).await.is_ok();
        for number in 0..self.tables.len() {
            match self.plan(number, !is_read).await {
                Ok(plan) => {
                    results.extend(self.obstacles(&plan, &access).await);
                    results.extend(self.advice(&plan, subject).await);
                }
                Err(fault) => results.push(Check::new("table", subject).failed(&fault)),
            }
        }
        if is_read && self.settings.changes == Changes::Journal {
            results.extend(self.inspect_journals(subject).await);
        }
        if has_own_tables || self.connection().dialect != Dialect::Sqlite {
            results.extend(self.transactions(subject).await);
        }
        results
    }

    /// Fails if the feed could lose rows, or could not run.
    pub(super) async fn require_safety(&self) -> Result<(), Fault> {
        let access = self.access("");
        let mut results = Vec::from_iter(checks::isolation::check(self.connection()).await);
        results.extend(self.own_tables(&access).await);
        for plan in self.read_plans(&Vec::from_iter(0..self.tables.len())).await? {
            results.extend(self.obstacles(&plan, &access).await);
        }
        if self.settings.changes == Changes::Journal {
            results.extend(self.inspect_journals("").await);
        }
        checks::refuse_problems(format!("feed {}", self.settings.name), &results)?;
        if self.looks_for_transactions() {
            self.list_transactions().await?;
        }
        Ok(())
    }

    fn access<'a>(&'a self, subject: &'a str) -> AccessChecks<'a> {
        AccessChecks { connection: self.connection(), subject }
    }

    async fn own_tables(&self, access: &AccessChecks<'_>) -> Vec<CheckResult> {
        let tables = self.changed_tables();
        [access.journals(&tables).await, access.rights(&tables).await].concat()
    }

    /// What would keep a table's rows from the topic.
    async fn obstacles(&self, plan: &Plan, access: &AccessChecks<'_>) -> Vec<CheckResult> {
        let table = &plan.table.name;
        // The right may be on some columns only, so the statement names those that are read.
        let columns =
            Vec::from_iter(plan.fields.iter().map(|field| format!("{} IS NULL", field.sql)))
                .join(" AND ");
        let probe = Sql::new(format!("SELECT 1 FROM {table} T WHERE 1 = 0 AND {columns}"));
        if let Err(error) = self.connection().integer_uncommitted(probe).await {
            let rights = access
                .rights(&[Needed { table: table.clone(), rights: vec![Right::Select] }])
                .await;
            let remedy = match error.class {
                ErrorClass::Denied => format!("grant SELECT on every column of {table}"),
                _ => error.fault.remedy().into(),
            };
            let other = || Check::new("rights", access.subject).prevented(&error.fault, remedy);
            return vec![rights.into_iter().find(CheckResult::is_problem).unwrap_or_else(other)];
        }
        match &plan.polled {
            Some(Polled::Id(field)) => {
                Vec::from_iter(access.sequence(table, &field.column.name).await)
            }
            Some(Polled::Timestamp(_)) if self.has_session_zones(plan) => {
                Vec::from_iter(self.hidden_transaction_ids(plan, access.subject).await)
            }
            Some(Polled::Timestamp(field)) => {
                Vec::from_iter(self.unreadable_stamps(plan, field, access.subject).await)
            }
            None => Vec::new(),
        }
    }

    /// A grant on single columns can leave out `xmin`, by which the rows of other zones are found.
    async fn hidden_transaction_ids(&self, plan: &Plan, subject: &str) -> Option<CheckResult> {
        let table = &plan.table.name;
        let probe = Sql::new(format!("SELECT 1 FROM {table} T WHERE 1 = 0 AND T.xmin IS NULL"));
        let answer = unless_denied(self.connection().integer_uncommitted(probe).await).ok()?;
        answer.is_none().then(|| {
            Check::new("rights", subject).problem(
                format!(
                    "the relay's user may not read xmin of {}, so a poll could miss the rows of writers in other time zones",
                    table.plain()
                ),
                format!("run GRANT SELECT (xmin) ON {table} TO that user"),
            )
        })
    }

    /// SQLite takes any value in any column, and a poll would never meet one that is no time.
    async fn unreadable_stamps(
        &self,
        plan: &Plan,
        field: &Field,
        subject: &str,
    ) -> Option<CheckResult> {
        let (Field { sql, sorted, column, .. }, table) = (field, &plan.table.name);
        let select = Sql::new(format!(
            "SELECT 1 FROM {table} T WHERE {sql} IS NOT NULL AND {sorted} IS NULL LIMIT 1"
        ));
        if self.connection().dialect != Dialect::Sqlite
            || self.connection().integer_uncommitted(select).await.ok()?.is_none()
        {
            return None;
        }
        Some(Check::new("changed-at", subject).problem(
            format!(
                "{} of {} holds values that SQLite does not read as a time",
                column.name,
                table.plain()
            ),
            "store text such as CURRENT_TIMESTAMP gives, or seconds since 1970",
        ))
    }

    async fn advice(&self, plan: &Plan, subject: &str) -> Vec<CheckResult> {
        let (name, check) = (plan.table.name.plain(), |name| Check::new(name, subject));
        let key = plan.layout.key.join(", ");
        let mut results = vec![match (plan.key.is_empty(), plan.is_key_enforced) {
            (true, _) => check("key").warning(
                format!("{name} has no unique key, so its records are keyed by relative record number, which RGZPFM changes"),
                "name the columns that identify a row under `keys`, or else each RGZPFM needs a new snapshot",
            ),
            (false, false) => check("key").warning(
                format!("no unique index keeps ({key}) of {name} from repeating, so the topic can lose a row if two ever share a key"),
                "create a unique index on those columns",
            ),
            (false, true) => check("key").ok(format!("{name} is keyed by {key}")),
        }];
        let is_untagged = |field: &&Field| {
            field.form == Form::Binary && field.column.declared.name.contains("CHAR")
        };
        let untagged =
            Vec::from_iter(plan.fields.iter().filter(is_untagged).map(|field| &*field.column.name));
        if !untagged.is_empty() {
            results.push(check("ccsid").warning(
                format!("{} of {name} has CCSID 65535, and is published as hexadecimal digits", untagged.join(", ")),
                "if it holds text, set the feed's ccsid to the one that its writers use, such as 37",
            ));
        }
        if let Some(polled) = &plan.polled {
            results.push(self.polled_column_advice(plan, polled, &check("changed-at")).await);
            results.push(self.index(plan, polled.field(), &check("index")).await);
        }
        results
    }

    async fn polled_column_advice(
        &self,
        plan: &Plan,
        polled: &Polled,
        check: &Check,
    ) -> CheckResult {
        let (table, column) = (&plan.table.name, &polled.field().column);
        let name = format!("{} of {}", column.name, table.plain());
        if let Polled::Id(_) = polled {
            return check.ok(format!(
                "no new row is lost if the database gives {name} in ascending order, inside the writing transaction; updates and deletes are not seen"
            ));
        }
        let detail = format!(
            "no change is lost if every insert and update sets {name} from the database's clock, inside the writing transaction; deletes are not seen"
        );
        if self.has_session_zones(plan) {
            let detail = format!(
                "{detail}; it has no time zone, so the feed must regularly search the last day's changes for rows that were written in another time zone"
            );
            return check.warning(
                detail,
                "give the column the type timestamptz, which needs no such search",
            );
        } else if self.connection().dialect != Dialect::Db2i {
            return match column.is_nullable {
                true => check.warning(
                    format!("{detail}; a row in which it is null is not seen either"),
                    "make the column NOT NULL",
                ),
                false => check.ok(detail),
            };
        }
        let count = Sql::new(
            "SELECT COUNT(*) FROM QSYS2.SYSCOLUMNS2 C WHERE C.HAS_DEFAULT IN ('E', 'F') AND C.COLUMN_NAME = ? AND ",
        );
        match self.connection().count_uncommitted(count.bind(&column.name).append(table.in_db2_catalog("C"))).await {
            Ok(1..) => check.ok(format!("{name} is a row change timestamp, so the database stamps every insert and update; deletes are not seen")),
            _ => check.warning(detail, format!("make sure that every program does so, or {}", self.stamping_remedy(table, "CHANGED_AT"))),
        }
    }

    async fn index(&self, plan: &Plan, polled: &Field, check: &Check) -> CheckResult {
        let (table, syntax, column) =
            (&plan.table.name, self.connection().syntax(), &polled.column.name);
        let key = plan.layout.key.iter().filter(|name| *name != column);
        let columns =
            Vec::from_iter([column].into_iter().chain(key).map(|name| syntax.quote(name)))
                .join(", ");
        let library = table.library.clone().filter(|_| self.connection().dialect == Dialect::Db2i);
        let index =
            TableName::new(library, syntax.fold(&format!("{}_CHANGES", table.name)), syntax);
        let create = format!("run CREATE INDEX {index} ON {table} ({columns})");
        match self.connection().count_uncommitted(plan.syntax.count_indexes(table, column)).await {
            Ok(0) => check.warning(
                format!(
                    "no index of {} starts with {column}, so each poll reads the whole table",
                    table.plain()
                ),
                create,
            ),
            Ok(_) => check.ok(format!("an index of {} starts with {column}", table.plain())),
            Err(error) => check.prevented(&error.fault, create),
        }
    }

    async fn transactions(&self, subject: &str) -> Option<CheckResult> {
        let check = Check::new("open-transactions", subject);
        if self.settings.has_fixed_lag {
            let detail =
                "fixed_lag is set, so the rows of a transaction that lasts longer are lost";
            return Some(check.warning(
                detail,
                "remove it, and give the relay's user the right to see transactions",
            ));
        }
        Some(match self.looks_for_transactions().then_some(self.list_transactions())?.await {
            Ok(open) => check
                .ok(format!("the relay can see every open transaction; open now: {}", open.len())),
            Err(fault) => check.failed(&fault),
        })
    }

    fn looks_for_transactions(&self) -> bool {
        matches!(self.settings.changes, Changes::Timestamp | Changes::Id)
            && !self.settings.has_fixed_lag
    }
}

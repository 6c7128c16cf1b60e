//! The database's clock, and the stamps in a polled column.

use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::TimeZone};
use outbox_core::{
    Fault, Scope,
    ports::{Clock, Stamp},
};

use super::{
    FeedStore,
    pages::all_of,
    plan::{Plan, Polled, read_fault},
};
use crate::{
    dialect::Dialect,
    sql::{Sql, TIMESTAMP, Value},
};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const HIGHEST_OFFSET: i64 = 14 * 3_600;

impl FeedStore {
    pub(super) async fn read_clock(&self) -> Result<Clock, Fault> {
        let (connection, syntax) = (self.connection(), self.connection().syntax());
        let [local, utc] =
            [syntax.local_now(), &syntax.utc_now_plus(0)].map(|it| syntax.timestamp_text(it));
        let select = Sql::new(format!("SELECT {local}, {utc}{}", syntax.no_table()));
        let row = connection.query(select, [TIMESTAMP; 2]).await?.pop();
        let read = row.and_then(|[local, utc]| local.timestamp().zip(utc.timestamp()));
        let (local, utc) = read.ok_or_else(|| {
            Fault::new(
                Scope::Connection,
                "the database's clock can't be read",
                "check its date and time formats",
            )
        })?;
        let own = (local.duration_since(utc).as_secs_f64() / 60.0).round() as i64 * 60;
        let utc_millis = utc.duration_since(EPOCH).as_millis() as i64;
        let now = Timestamp::from_millisecond(utc_millis).unwrap_or_default();
        let configured = self.zone.as_ref().map(|zone| i64::from(zone.to_offset(now).seconds()));
        let offsets = match (connection.dialect, configured) {
            // Each session can have any zone. Rows that are stamped below the watermark are found by
            // their transaction ids, also after the clock has gone back.
            (Dialect::Postgres, _) => vec![HIGHEST_OFFSET],
            // SQLite has no zone of its own: each writer has its process's, which can be any.
            (Dialect::Sqlite, None) if TimeZone::system().following(now).next().is_none() => {
                vec![HIGHEST_OFFSET]
            }
            (Dialect::Sqlite, None) => vec![HIGHEST_OFFSET, own],
            _ => [own].into_iter().chain(configured).collect(),
        };
        Ok(Clock { utc_millis, offsets })
    }

    pub(super) async fn read_highest_stamp(
        &self,
        table: usize,
        from: Option<Stamp>,
        until: Option<Stamp>,
    ) -> Result<Option<Stamp>, Fault> {
        let plan = self.plan(table, false).await?;
        let Some(polled) = &plan.polled else { return Ok(None) };
        let highest = polled.select_highest(&plan);
        let select = Sql::new(format!("SELECT {highest} FROM {} T", plan.table.name));
        let select = select.append(all_of(self.stamp_range(&plan, from, until)));
        let value = self.connection().value_uncommitted(select, TIMESTAMP).await;
        let value = value.map_err(|error| read_fault(error, &plan.table.name))?;
        match (polled.stamp(&value), polled) {
            (None, Polled::Id(field)) if value != Value::Null => {
                let cause = format!(
                    "{} of {} has a value that is no 64-bit integer",
                    field.column.name,
                    plan.table.name.plain()
                );
                Err(Fault::new(Scope::Row, cause, "correct it, or use changes = \"timestamp\""))
            }
            (stamp, _) => Ok(stamp.map(|(stamp, _)| stamp)),
        }
    }

    /// The conditions for the stamps from one on and before another.
    pub(super) fn stamp_range(
        &self,
        plan: &Plan,
        from: Option<Stamp>,
        until: Option<Stamp>,
    ) -> Vec<Sql> {
        let bounds = [(">=", from), ("<", until)].into_iter();
        let conditions = bounds.filter_map(|(operator, stamp)| {
            Some(match plan.polled.as_ref()? {
                Polled::Timestamp(field) => plan.syntax.compare_timestamp(field, operator, stamp?),
                Polled::Id(field) => {
                    // A bound can lie beyond the range of the column's own type.
                    Sql::new(format!("{} {operator} CAST(? AS BIGINT)", field.sql)).bind(stamp?)
                }
            })
        });
        conditions.collect()
    }
}

impl Polled {
    /// Selects a value of the column, in the form that [`Polled::stamp`] reads.
    pub fn select(&self, plan: &Plan) -> String {
        self.as_text(plan, &self.field().sorted)
    }

    fn select_highest(&self, plan: &Plan) -> String {
        self.as_text(plan, &format!("MAX({})", self.field().sorted))
    }

    fn as_text(&self, plan: &Plan, expression: &str) -> String {
        match self {
            Self::Timestamp(field) => plan.syntax.select_timestamp(field, expression),
            Self::Id(_) => expression.into(),
        }
    }

    pub fn stamp(&self, value: &Value) -> Option<(Stamp, String)> {
        if let Self::Id(_) = self {
            let id: Stamp = value.clone().trimmed().trim_end_matches('.').parse().ok()?;
            return Some((id, id.to_string()));
        }
        let time = value.timestamp()?;
        Some((time.duration_since(EPOCH).as_millis().div_euclid(1_000) as Stamp, time.to_string()))
    }
}

/// A stamp as `2026-03-02 09:15:00`.
pub(super) fn timestamp_text(stamp: Stamp) -> String {
    let earliest = DateTime::constant(1, 1, 1, 0, 0, 0, 0);
    EPOCH
        .saturating_add(SignedDuration::from_secs(stamp))
        .max(earliest)
        .strftime("%Y-%m-%d %H:%M:%S")
        .to_string()
}

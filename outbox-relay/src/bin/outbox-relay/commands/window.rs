//! The arguments that choose rows, and times as people type them.

use std::{num::NonZeroU32, time::Duration};

use clap::Args;
use jiff::{
    civil::{Date, DateTime, Time},
    fmt::temporal::Pieces,
};
use outbox_relay::{Fault, Scope};
use outbox_sql::admin::{Calendar, Moment, RowFilter};

use crate::config::Interval;

pub const DEFAULT_RATE: NonZeroU32 = NonZeroU32::new(1_000).unwrap();
pub const TIMES: &str = "A TIME is a day (2026-03-02, today, yesterday), a time on the database's \
clock ('2026-03-02 09:15', 09:15),\none with its offset (2026-03-02T09:15+01:00), or how long ago (2h, 7d).";
const SPELLINGS: &str = "write 2026-03-02, '2026-03-02 09:15', 2026-03-02T09:15+01:00, today or 2h";

#[derive(Args)]
#[command(next_help_heading = "Which rows")]
pub struct Rows {
    /// From this OUTBOX_ID on
    #[arg(long, value_name = "ID")]
    from_id: Option<i64>,

    /// Up to and including this OUTBOX_ID
    #[arg(long, value_name = "ID")]
    to_id: Option<i64>,

    /// Inserted at this time or later
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Moment>,

    /// Inserted before this time, or by the end of this day
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<Moment>,

    /// Of this event type; repeat it for several
    #[arg(long, value_name = "TYPE", value_parser = name)]
    event_type: Vec<String>,

    /// Of this AGGREGATE_ID; repeat it for several
    #[arg(long, value_name = "ID", value_parser = name)]
    aggregate: Vec<String>,
}

impl Rows {
    pub fn window(&self, calendar: &Calendar) -> Result<RowFilter, Fault> {
        let wrong = |cause: &str, remedy| Fault::new(Scope::Configuration, cause, remedy);
        let known =
            |time: Option<_>| time.ok_or_else(|| wrong("a time is out of range", SPELLINGS));
        let window = RowFilter {
            from_id: self.from_id,
            to_id: self.to_id,
            since: self.since.map(|since| known(calendar.start_of(since))).transpose()?,
            until: self.until.map(|until| known(calendar.end_of(until))).transpose()?,
            event_types: self.event_type.clone(),
            aggregates: self.aggregate.clone(),
        };
        if window.from_id.zip(window.to_id).is_some_and(|(from, to)| from > to) {
            return Err(wrong("--from-id is above --to-id", "swap them"));
        }
        if window.since.zip(window.until).is_some_and(|(since, until)| since >= until) {
            return Err(wrong("--since is not before --until", "give --since the earlier time"));
        }
        if window.event_types.len().max(window.aggregates.len()) > RowFilter::MAX_NAMES {
            let cause = format!("more than {} types or aggregates are given", RowFilter::MAX_NAMES);
            return Err(wrong(&cause, "run the command for each part of them"));
        }
        Ok(window)
    }
}

/// The window as it was understood.
pub fn describe(window: &RowFilter) -> String {
    let time = |time: DateTime| time.strftime("%Y-%m-%d %H:%M:%S");
    let names = |what, names: &[String]| {
        (!names.is_empty()).then(|| format!("{what} {}", names.join(" or ")))
    };
    let parts = [
        window.from_id.map(|id| format!("from id {id}")),
        window.to_id.map(|id| format!("up to id {id}")),
        window.since.map(|since| format!("since {}", time(since))),
        window.until.map(|until| format!("before {}", time(until))),
        window.since.or(window.until).map(|_| "on the database's clock".into()),
        names("of type", &window.event_types),
        names("of aggregate", &window.aggregates),
    ];
    let parts = Vec::from_iter(parts.into_iter().flatten());
    if parts.is_empty() { "all".into() } else { parts.join(", ") }
}

fn name(text: &str) -> Result<String, &'static str> {
    Some(text.trim_matches(' '))
        .filter(|name| !name.is_empty())
        .map(Into::into)
        .ok_or("it is blank")
}

fn moment(text: &str) -> Result<Moment, &'static str> {
    let text = text.trim();
    match &*text.to_lowercase() {
        "now" => return Ok(Moment::Ago(Duration::ZERO)),
        "today" => return Ok(Moment::DaysAgo(0)),
        "yesterday" => return Ok(Moment::DaysAgo(1)),
        _ => {}
    }
    if text.split('/').count() == 3 && text.find('/') < Some(3) {
        return Err(
            "the day or the month could come first: write the year first, as in 2026-03-02",
        );
    }
    let iso = in_iso_form(text);
    if let Ok(pieces) = Pieces::parse(&iso) {
        return match (pieces.time(), pieces.offset().is_some(), pieces.time_zone_annotation()) {
            (_, true, _) => iso.parse().map(Moment::Instant).map_err(|_| SPELLINGS),
            (_, _, Some(_)) => iso
                .parse()
                .map(|it: jiff::Zoned| Moment::Instant(it.timestamp()))
                .map_err(|_| SPELLINGS),
            (Some(time), ..) => Ok(Moment::Local(pieces.date().to_datetime(time))),
            (None, ..) => Ok(Moment::Day(pieces.date())),
        };
    }
    if let Some(time) =
        ["%H:%M:%S", "%H:%M"].iter().find_map(|form| Time::strptime(form, text).ok())
    {
        return Ok(Moment::Today(time));
    }
    let ago = Interval::try_from(text.strip_suffix("ago").unwrap_or(text).to_owned());
    let is_months = |remedy: &str| remedy.contains("months");
    ago.map(|ago| Moment::Ago(ago.0))
        .map_err(|remedy| if is_months(remedy) { remedy } else { SPELLINGS })
}

/// Also takes `2026/3/2 9:15`, `02.03.2026`, `09:15 UTC` and Db2's `2026-03-02-09.15.00.000000`.
fn in_iso_form(text: &str) -> String {
    if let Ok(db2) = DateTime::strptime("%Y-%m-%d-%H.%M.%S%.f", text) {
        return db2.to_string();
    }
    let (day, time) = text.split_once(' ').unwrap_or((text, ""));
    let forms = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y"];
    let date = forms
        .iter()
        .find_map(|form| Date::strptime(form, day).ok().filter(|date| date.year() > 999));
    let day = date.map_or(day.into(), |date| date.to_string());
    let time = time.replace(' ', "").to_uppercase().replace("UTC", "Z");
    match time.find(':') {
        None if time.is_empty() => day,
        Some(1) => format!("{day}T0{time}"),
        _ => format!("{day}T{time}"),
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::{date, time};

    use super::*;

    #[test]
    fn each_spelling_gives_its_time_and_a_doubtful_one_is_refused() {
        let day = date(2026, 3, 2);
        let instant = Moment::Instant("2026-03-02T08:15Z".parse().unwrap());
        let cases: [(&[&str], _); 6] = [
            (&["2026-03-02", " 20260302 ", "2026/3/2", "02.03.2026"], Moment::Day(day)),
            (
                &[
                    "2026-03-02 9:15",
                    "2026-03-02t09:15:00",
                    "2026-03-02-09.15.00.000000",
                    "2026-03-02-09.15.00",
                ],
                Moment::Local(day.at(9, 15, 0, 0)),
            ),
            (
                &[
                    "2026-03-02T09:15+01:00",
                    "2026-03-02 09:15:00 +0100",
                    "2026-03-02 08:15 UTC",
                    "2026-03-02T09:15[Europe/Berlin]",
                ],
                instant,
            ),
            (&["2h", "2 hours ago", "120min", "2H"], Moment::Ago(Duration::from_hours(2))),
            (&["9:15", "09:15:00"], Moment::Today(time(9, 15, 0, 0))),
            (&["Yesterday"], Moment::DaysAgo(1)),
        ];
        for (texts, expected) in cases {
            texts.iter().for_each(|text| assert_eq!(moment(text), Ok(expected), "{text}"));
        }
        for text in [
            "01/02/2026",
            "02.03.26",
            "26-03-02",
            "2026-02-30",
            "2M",
            "7",
            "",
            "-2h",
            "2026-03-02 9:15 PM",
        ] {
            assert!(moment(text).is_err(), "{text}");
        }
    }
}

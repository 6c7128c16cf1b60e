//! Polled timestamps that are written in other time zones, or by a clock that goes back.

use jiff::{SignedDuration, Timestamp};
use outbox_tests::{
    rigs::{Kafka, PATIENCE, Postgres, wait_until},
    sidecar::Sidecar,
};

use super::fixture::*;

/// A zone that is four hours behind UTC until `change`, and five from then on.
fn zone_whose_summer_ends_at(change: Timestamp) -> String {
    let in_summer = (change - SignedDuration::from_hours(4)).to_zoned(jiff::tz::TimeZone::UTC);
    let (day, time) = (in_summer.day_of_year() - 1, in_summer.strftime("%H:%M:%S"));
    format!("WIN5SUM,{},{day}/{time}", (day + 300) % 365)
}

/// Inserts rows while `is_summer` holds and a few more, and gives the relay's log.
fn assert_each_row_arrives_once(shop: &Shop, is_summer: impl Fn() -> bool) -> String {
    assert!(is_summer(), "the machine was too slow to start before summer time ended");
    let (relay, mut id) = (shop.start(), 0);
    let mut insert = || {
        shop.insert_items(id..id + 1);
        id += 1;
        id
    };
    wait_until("summer time to end", PATIENCE, || insert() > 0 && !is_summer());
    let last = (0..5).map(|_| insert()).last().unwrap();
    wait_until("every row", PATIENCE, || shop.names().len() == last);
    assert_eq!(shop.records().len(), last);
    relay.process().log()
}

#[test]
fn postgres_clock_that_goes_back_an_hour_loses_no_row() {
    Kafka::shared();
    let zone = zone_whose_summer_ends_at(Timestamp::now() + SignedDuration::from_secs(25));
    let server = Postgres::start_with(&["-c", &format!("timezone={zone}")]);
    let shop = Shop::on(server.fresh_database(), ITEM, POLLED);
    assert_each_row_arrives_once(&shop, || {
        shop.session.number("SELECT EXTRACT(TIMEZONE_HOUR FROM now())::int", &[]) == -4
    });
}

/// SQLite has no transaction ids, so the feed must move its watermark back, as on Db2 for i.
#[test]
fn sqlite_clock_that_goes_back_an_hour_loses_no_row() {
    Kafka::shared();
    let change = Timestamp::now() + SignedDuration::from_secs(25);
    let hours = format!("iif(unixepoch() < {}, '-4 hours', '-5 hours')", change.as_second());
    let stamp = format!("CHGTS DEFAULT (datetime('now', {hours}))");
    let mut shop =
        Shop::new(Way::Sqlite, &format!("ID INTEGER PRIMARY KEY, NAME TEXT, {stamp}"), POLLED);
    let zone = zone_whose_summer_ends_at(change);
    shop.sidecar = Sidecar::new(&shop.sidecar.read_config()).env("TZ", &zone);
    let log = assert_each_row_arrives_once(&shop, || Timestamp::now() < change);
    assert_has(&log, &["gone back by 3600 s"]);
}

#[test]
fn rows_of_sessions_further_east_arrive_without_waiting_for_the_server_clock() {
    let shop = Shop::new(Way::Postgres, ITEM, POLLED);
    let _relay = shop.start();
    for (id, zone) in (0..).zip(["UTC", "Etc/GMT-1", "UTC", "Etc/GMT-14", "Etc/GMT+12", "UTC"]) {
        shop.sql(&format!("SET TIME ZONE '{zone}'"));
        shop.insert_items(id..id + 1);
        shop.await_name(id as u64, &format!("item {id}"));
    }
    assert_eq!(shop.records().len(), 6);
}

#[test]
fn stamps_in_utc_or_with_a_zone_are_followed_on_a_server_in_another_zone() {
    for zone in ["Pacific/Auckland", "America/Los_Angeles"] {
        let server = Postgres::start_with(&["-c", &format!("timezone={zone}")]);
        for (kind, now) in [
            ("TIMESTAMP", "timezone('UTC', now())"),
            ("TIMESTAMPTZ", "now()"),
            ("TIMESTAMP(0)", "now()"),
        ] {
            let shop = Shop::on(
                server.fresh_database(),
                &format!("ID INTEGER PRIMARY KEY, NAME TEXT, CHGTS {kind} DEFAULT {now}"),
                POLLED,
            );
            shop.insert_items(0..3);
            assert_eq!(shop.drain().len(), 3);
            shop.insert_items(3..5);
            assert_eq!(shop.drain().len(), 5, "{kind} {now} in {zone}");
        }
    }
}

#[test]
fn rows_of_a_session_further_west_arrive_once() {
    let shop = Shop::new(Way::Postgres, ITEM, &format!("{POLLED}batch_rows = 4"));
    let west = shop.database.session();
    west.execute("SET TIME ZONE 'Etc/GMT+12'", &[]);
    let write_in_the_west = |sql| west.execute(&shop.statement(sql), &[]);
    shop.insert_items(0..10);
    let relay = shop.start();
    shop.await_name(9, "item 9");
    write_in_the_west("UPDATE ITEM SET NAME = 'west', CHGTS = NOW");
    shop.insert_items(10..11);
    wait_until("both zones' rows", PATIENCE, || shop.records().len() >= 21);
    assert_eq!(relay.stop().code, Some(0));

    west.begin();
    write_in_the_west("SAVEPOINT inner_work");
    write_in_the_west("INSERT INTO ITEM (ID, NAME) VALUES (11, 'unseen')");
    west.commit();
    let relay = shop.start();
    shop.await_name(11, "unseen");
    assert_eq!(relay.stop().code, Some(0));
    assert_eq!((shop.drain().len(), &*shop.names()[&9]), (22, "west"));
}

/// The watermark leaps by hours, over the stamp of a row that is not committed yet.
#[test]
fn row_from_the_west_that_is_open_while_the_watermark_passes_it_arrives_once() {
    let shop = Shop::new(Way::Postgres, ITEM, POLLED);
    let west = shop.database.session();
    west.execute("SET TIME ZONE 'Etc/GMT+12'", &[]);
    let write_in_the_west = |sql| west.execute(&shop.statement(sql), &[]);
    write_in_the_west("INSERT INTO ITEM (ID, NAME) VALUES (0, 'first')");
    assert_eq!(shop.drain().len(), 1);

    shop.insert_items(1..2);
    (0..3).for_each(|_| await_a_later_second(&shop));
    west.begin();
    write_in_the_west("SAVEPOINT inner_work");
    write_in_the_west("INSERT INTO ITEM (ID, NAME) VALUES (2, 'open')");
    shop.insert_items(3..4);
    let relay = shop.start();
    await_feed(&relay, |feed| feed["lag_seconds"].as_f64() > Some(1.5));
    west.commit();
    shop.await_name(2, "open");
    shop.await_name(3, "item 3");
    assert_eq!(relay.stop().code, Some(0));
    assert_eq!(shop.drain().len(), 4);
}

/// Some transaction is open at every poll, and the zone furthest east joins in last.
#[test]
fn overlapping_writers_in_three_zones_lose_no_row_and_those_furthest_east_repeat_none() {
    const EAST: &str = "Etc/GMT-9";
    let shop = Shop::new(Way::Postgres, ITEM, POLLED);
    shop.drain();
    let _relay = shop.start();
    let writers = ["Etc/GMT+12", "UTC", EAST, EAST].map(|zone| {
        let session = shop.database.session();
        session.execute(&format!("SET TIME ZONE '{zone}'"), &[]);
        session.begin();
        (session, zone)
    });
    let (mut rng, mut written) = (fastrand::Rng::with_seed(7), 0);
    for active in 1..=writers.len() {
        let before = written;
        wait_until("rows of this round to arrive", PATIENCE, || {
            for _ in 0..10 {
                let (session, zone) = &writers[rng.usize(..active)];
                let insert = format!("INSERT INTO ITEM (ID, NAME) VALUES ({written}, '{zone}')");
                session.execute(&shop.statement(&insert), &[]);
                written += 1;
            }
            for (session, _) in writers.iter().filter(|_| rng.bool()) {
                session.commit();
                session.begin();
            }
            shop.names().last_key_value().is_some_and(|(id, _)| *id > before + 20)
        });
    }
    writers.iter().for_each(|(session, _)| session.commit());
    wait_until("every row", PATIENCE, || shop.names().len() as u64 == written);
    let eastern = shop.names().values().filter(|name| *name == EAST).count();
    assert_eq!(shop.records().iter().filter(|it| row(it)["NAME"] == EAST).count(), eastern);
}

#[test]
fn sqlite_stamps_are_followed_in_each_form_and_zone() {
    for now in [
        "strftime('%Y-%m-%dT%H:%M:%fZ', 'now')",
        "unixepoch()",
        "julianday()",
        "datetime('now', '+9 hours')",
        "datetime('now', '-330 minutes')",
    ] {
        let shop = Shop::new(
            Way::Sqlite,
            &format!("ID INTEGER PRIMARY KEY, NAME TEXT, CHGTS DEFAULT ({now})"),
            POLLED,
        );
        shop.insert_items(0..3);
        assert_eq!(shop.drain().len(), 3);
        shop.insert_items(3..5);
        assert_eq!(shop.drain().len(), 5, "{now}");
    }
    let shop = Shop::new(Way::Sqlite, ITEM, POLLED);
    shop.sql("INSERT INTO ITEM VALUES (1, 'a', '02.03.2026 09:15')");
    assert_has(&shop.refusal(), &["does not read as a time"]);
}

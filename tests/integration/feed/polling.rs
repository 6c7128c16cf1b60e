use jiff::{SignedDuration, Timestamp};
use outbox_tests::{
    rigs::{Engine, PATIENCE, Postgres, Session, wait_until},
    sidecar::Sidecar,
};

use super::fixture::*;

super::through!([postgres, sqlite, native, odbc]:
    changes_arrive_once_and_unchanged_rows_never_again,
    more_rows_than_a_page_share_one_timestamp,
    new_ids_arrive_and_ids_that_go_back_stop_the_feed,
);
super::through!([postgres, native]:
    transaction_that_commits_late_is_not_passed,
    id_that_commits_late_is_not_passed,
    exactly_once_survives_a_failover,
);

fn changes_arrive_once_and_unchanged_rows_never_again(way: Way) {
    let mut shop = Shop::new(way, ITEM, POLLED);
    shop.insert_items(0..50);
    shop.sql("INSERT INTO ITEM VALUES (77, 'never', '9999-12-31 23:59:59')");
    // The relay's own zone is neither the database's nor UTC.
    let config = shop.sidecar.read_config();
    shop.sidecar = Sidecar::new(&config).env("TZ", "Asia/Tokyo");
    let relay = shop.start();
    shop.await_name(77, "never");
    shop.sql("UPDATE ITEM SET NAME = 'changed', CHGTS = NOW WHERE ID = 7");
    shop.await_name(7, "changed");
    assert_eq!(relay.stop().code, Some(0));
    shop.insert_items(50..52);
    let records = shop.drain();
    let count =
        |operation| records.iter().filter(|it| it.header("operation") == Some(operation)).count();
    assert_eq!((count("snapshot"), count("update"), records.len()), (51, 3, 54));
}

fn more_rows_than_a_page_share_one_timestamp(way: Way) {
    let shop = Shop::new(way, ITEM, &format!("{POLLED}batch_rows = 7\nsnapshot = 'never'"));
    insert_old_items(&shop, 0..60);
    assert_eq!(shop.drain(), []);
    shop.sql("UPDATE ITEM SET NAME = 'all at once', CHGTS = NOW");
    assert_eq!((shop.drain().len(), shop.names().len()), (60, 60));
}

fn transaction_that_commits_late_is_not_passed(way: Way) {
    let shop = Shop::new(way, ITEM, POLLED);
    shop.insert_items(0..5);
    let relay = shop.start();
    shop.await_name(4, "item 4");
    let writer = shop.database.session();
    writer.begin();
    writer.execute(&shop.statement("INSERT INTO ITEM (ID, NAME) VALUES (100, 'late')"), &[]);
    await_a_later_second(&shop);
    shop.insert_items(5..8);
    await_feed(&relay, |feed| {
        feed["lag_seconds"].as_f64() > Some(2.5) || feed["state"] == "stalled"
    });
    relay.process().kill();
    let _successor = shop.start();
    writer.commit();
    shop.await_name(100, "late");
    shop.await_name(7, "item 7");
    assert_eq!(shop.records().len(), 9);
}

#[test]
fn snapshot_does_not_wait_for_a_transaction_that_has_only_read_the_clock() {
    let shop = Shop::new(Way::Postgres, ITEM, POLLED);
    let writer = shop.database.session();
    writer.begin();
    writer.query("SELECT now()", &[]);
    await_a_later_second(&shop);
    shop.insert_items(0..300);
    let _relay = shop.start();
    shop.await_name(299, "item 299");
    writer.execute(&shop.statement("INSERT INTO ITEM (ID, NAME) VALUES (1000, 'late')"), &[]);
    writer.commit();
    shop.await_name(1_000, "late");
    shop.insert_items(300..301);
    shop.await_name(300, "item 300");
    assert_eq!(shop.records().len(), 302);
}

fn new_ids_arrive_and_ids_that_go_back_stop_the_feed(way: Way) {
    let shop = Shop::new(way, ITEM, "changes = 'id'");
    shop.insert_items(10..20);
    assert_eq!(shop.drain().len(), 10);
    shop.insert_items(25..28);
    assert_eq!(
        shop.drain().iter().filter(|it| it.header("operation") == Some("insert")).count(),
        3
    );
    shop.sql("DELETE FROM ITEM");
    shop.insert_items(1..3);
    assert_has(&shop.refusal(), &["highest id", "outbox-relay snapshot items"]);
    shop.sidecar.succeed(&["snapshot", "items"]);
    shop.drain();
    assert_eq!(Vec::from_iter(shop.names().into_keys()), [1, 2]);
}

fn id_that_commits_late_is_not_passed(way: Way) {
    let shop = Shop::new(way, ITEM, "changes = 'id'\npoll_interval = '100ms'");
    shop.insert_items(0..2);
    let relay = shop.start();
    shop.await_name(1, "item 1");
    let writer = shop.database.session();
    writer.begin();
    writer.execute(&shop.statement("INSERT INTO ITEM (ID, NAME) VALUES (2, 'late')"), &[]);
    shop.insert_items(3..5);
    await_feed(&relay, |feed| feed["lag_seconds"].as_f64() > Some(1.5));
    writer.commit();
    shop.await_name(4, "item 4");
    assert_eq!(shop.names().len(), 5);
}

fn exactly_once_survives_a_failover(way: Way) {
    let shop = Shop::new(way, ITEM, &format!("{POLLED}{EXACTLY_ONCE}"));
    shop.insert_items(0..20);
    let owner = shop.start();
    shop.await_name(19, "item 19");
    let standby = shop.start();
    await_feed(&standby, |feed| feed["state"] == "standby");
    shop.insert_items(20..40);
    shop.kafka.wait_for(&shop.topic, 21);
    owner.process().kill();
    shop.insert_items(40..41);
    shop.await_name(40, "item 40");
    assert_eq!(shop.records().len(), 41);
}

/// The server's zone has a rule by which summer time ends a few seconds from now.
#[test]
fn clock_that_goes_back_an_hour_loses_no_row() {
    let change = Timestamp::now() + SignedDuration::from_secs(25);
    let in_summer = (change - SignedDuration::from_hours(4)).to_zoned(jiff::tz::TimeZone::UTC);
    let (day, time) = (in_summer.day_of_year() - 1, in_summer.strftime("%H:%M:%S"));
    let server = Postgres::start_with(&[
        "-c",
        &format!("timezone=WIN5SUM,{},{day}/{time}", (day + 300) % 365),
    ]);
    let shop = Shop::on(server.fresh_database(), ITEM, POLLED);
    let offset = || shop.session.number("SELECT EXTRACT(TIMEZONE_HOUR FROM now())::int", &[]);
    assert_eq!(offset(), -4, "the machine was too slow to start before summer time ended");
    let (relay, mut id) = (shop.start(), 0);
    let mut insert = || {
        shop.insert_items(id..id + 1);
        id += 1;
        id
    };
    wait_until("summer time to end", PATIENCE, || insert() > 0 && offset() == -5);
    let last = (0..5).map(|_| insert()).last().unwrap();
    wait_until("every row", PATIENCE, || shop.names().len() == last);
    assert_has(&relay.process().log(), &["gone back by 3600 s"]);
    assert_eq!(shop.records().len(), last);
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
    let shop = Shop::new(Way::Postgres, ITEM, POLLED);
    shop.drain();
    let _relay = shop.start();
    let writers = ["Etc/GMT+12", "Etc/GMT+5", "UTC", "UTC"].map(|zone| {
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
    let in_utc = shop.names().values().filter(|name| *name == "UTC").count();
    assert_eq!(shop.records().iter().filter(|it| row(it)["NAME"] == "UTC").count(), in_utc);
}

#[test]
fn transaction_in_another_database_does_not_hold_the_feed() {
    let server = Postgres::start();
    let shop = Shop::on(server.fresh_database(), ITEM, POLLED);
    shop.sql("CREATE DATABASE elsewhere");
    let connection =
        shop.database.connection_string().replace("Database=postgres", "Database=elsewhere");
    let other = Session::try_connect(Engine::Postgres, &connection).unwrap();
    assert_eq!(other.column("SELECT current_database()", &[]), ["elsewhere"]);
    shop.drain();
    other.begin();
    other.execute("CREATE TABLE BUSY (ID INTEGER)", &[]);
    shop.insert_items(0..2);
    assert_eq!(shop.drain().len(), 2);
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

#[test]
fn sequence_with_a_cache_is_refused_for_polling_by_id() {
    let shop = Shop::new(
        Way::Postgres,
        "ID INTEGER GENERATED ALWAYS AS IDENTITY (CACHE 20) PRIMARY KEY",
        "changes = 'id'",
    );
    assert_has(&shop.refusal(), &["CACHE 1"]);
}

#[test]
fn fixed_lag_passes_an_open_transaction_after_that_time() {
    let shop = Shop::new(Way::Postgres, ITEM, &format!("{POLLED}fixed_lag = '1s'"));
    shop.drain();
    let idle = shop.database.session();
    idle.begin();
    idle.query("SELECT txid_current()", &[]);
    shop.insert_items(0..2);
    assert_eq!(shop.drain().len(), 2);
}

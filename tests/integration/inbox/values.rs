//! A value is stored exactly, or refused by name.

use outbox_tests::{rigs::Engine, scenario::Running};

use super::{
    fixture::{Shop, await_inbox},
    on_all,
};

on_all!(fine_and_late_times_are_taken, dates_in_numbers_are_read_as_declared);

fn fine_and_late_times_are_taken(engine: Engine) {
    let shop = Shop::new(engine, 1);
    shop.run("CREATE TABLE {TIMES} (ID INTEGER NOT NULL PRIMARY KEY, T TIME, S TIMESTAMP)");
    shop.send([
        r#"{"id":1,"s":"2026-03-02-09.15.00.123456999999"}"#,
        r#"{"id":2,"s":"2026-12-31T23:59:59.9999999Z"}"#,
        r#"{"id":3,"t":"24.00.00"}"#,
    ]);
    shop.drain(shop.upsert("TIMES", &["id", "t", "s"]));
    shop.assert_verdicts(&[]);
    let stamps = shop.rows("SELECT S FROM {TIMES} WHERE ID < 3 ORDER BY ID");
    assert_eq!(stamps, ["2026-03-02 09:15:00.123456", "2026-12-31 23:59:59.999999"]);
    assert_eq!(shop.rows("SELECT CAST(T AS CHAR(8)) FROM {TIMES} WHERE ID = 3"), ["24:00:00"]);
}

fn dates_in_numbers_are_read_as_declared(engine: Engine) {
    let shop = Shop::new(engine, 1);
    shop.run(
        "CREATE TABLE {DUE} (ID INTEGER NOT NULL PRIMARY KEY, LONGDAY DECIMAL(8, 0), CDAY DECIMAL(7, 0), \
         CLOCK DECIMAL(6, 0), SEEN TIMESTAMP, PAID DATE, BOOKED DECIMAL(7, 0))",
    );
    shop.send([
        r#"{"id":1,"longday":"2026-03-02","cday":"1999-12-31","clock":"09:15:07",
            "seen":1772442907250,"paid":1260302,"booked":1772442907}"#,
        r#"{"id":2,"longday":20260302,"cday":0,"clock":91507,"seen":"2026-03-02T09:15:07.5Z","paid":0}"#,
        r#"{"id":3,"longday":20260230}"#,
        r#"{"id":4,"longday":260302}"#,
        r#"{"id":5,"cday":"1899-12-31"}"#,
    ]);
    let columns = ["id", "longday", "cday", "clock", "seen", "paid", "booked"];
    let formats =
        ["YYYYMMDD", "CYYMMDD", "hhmmss", "epoch-millis", "CYYMMDD", "epoch-seconds to CYYMMDD"];
    let declared = columns[1..].iter().zip(formats);
    shop.drain(
        declared.fold(shop.upsert("DUE", &columns), |it, (name, format)| it.format(*name, format)),
    );
    assert_eq!(
        shop.rows("SELECT * FROM {DUE} ORDER BY ID"),
        [
            "1|20260302|991231|91507|2026-03-02 09:15:07.25|2026-03-02|1260302",
            "2|20260302|0|91507|2026-03-02 09:15:07.5|null|null"
        ]
    );
    shop.assert_verdicts(&[
        "is not valid as YYYYMMDD",
        "is not valid as YYYYMMDD",
        "can't be written as CYYMMDD",
    ]);
}

/// Each case is a type, a value, and what is stored or else why it is refused.
fn try_types(shop: &Shop<'_>, cases: &[(&str, &str, Result<&str, &str>)]) {
    let names = Vec::from_iter((0..cases.len()).map(|n| format!("c{n}")));
    let columns = names.iter().zip(cases).map(|(name, (kind, ..))| format!("{name} {kind}"));
    shop.run(&format!(
        "CREATE TABLE {{TYPED}} (ID INTEGER PRIMARY KEY, {})",
        Vec::from_iter(columns).join(", ")
    ));
    shop.send(
        cases
            .iter()
            .enumerate()
            .map(|(n, (_, value, _))| format!(r#"{{"id":{n},"c{n}":{value}}}"#)),
    );
    let mapped = std::iter::once("id").chain(names.iter().map(String::as_str));
    shop.drain(shop.upsert("TYPED", &Vec::from_iter(mapped)));
    for (n, (kind, value, outcome)) in cases.iter().enumerate() {
        let stored = shop.rows(&format!("SELECT CAST(c{n} AS TEXT) FROM {{TYPED}} WHERE ID = {n}"));
        assert_eq!(
            stored,
            Vec::from_iter(outcome.ok()),
            "{value} as {kind}: {:#?}",
            shop.verdicts()
        );
    }
    shop.assert_verdicts(&Vec::from_iter(cases.iter().filter_map(|it| it.2.err())));
}

#[test]
fn postgres_rounds_and_reinterprets_nothing_however_a_type_is_declared() {
    let shop = Shop::new(Engine::Postgres, 1);
    shop.run("CREATE DOMAIN {CENTS} AS NUMERIC(7, 2); CREATE DOMAIN {PRICE} AS {CENTS}");
    shop.run("CREATE DOMAIN {CODE} AS VARCHAR(3); CREATE TYPE {MOOD} AS ENUM ('ok')");
    let uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    try_types(
        &shop,
        &[
            ("{PRICE}", "1.25", Ok("1.25")),
            ("{PRICE}", "1.255", Err("more than 2 decimal places")),
            ("{CODE}", r#""abc ""#, Err("has 4 characters")),
            ("NUMERIC(5, -2)", "1200", Ok("1200")),
            ("NUMERIC(5, -2)", "1250", Err("decimal places")),
            ("NUMERIC", "1.2345678901234567890123456789", Ok("1.2345678901234567890123456789")),
            ("REAL", "16777217", Err("more digits than a float keeps")),
            ("TIMESTAMP(0)", r#""2026-03-02 09:15:00.5""#, Err("finer fraction")),
            ("TIMESTAMP(3)", r#""2026-03-02 09:15:00.9999999""#, Ok("2026-03-02 09:15:00.999")),
            ("TIMESTAMPTZ", r#""2026-03-02 09:15:00""#, Err("has no offset")),
            ("TIME", r#""09:15:00+01:00""#, Err("is no time")),
            ("DATE", r#""today""#, Err("is no date")),
            ("DATE", r#""02/03/2026""#, Err("is no date")),
            ("BOOLEAN", r#""Y""#, Ok("true")),
            ("BOOLEAN", "2", Err("neither true nor false")),
            ("UUID", &format!("\"{}\"", uuid.to_uppercase()), Ok(uuid)),
            ("INTERVAL", "5", Err("a number without a unit")),
            ("INTERVAL(0)", r#""1.5 seconds""#, Err("would not be kept as it is")),
            ("INTERVAL", r#""PT90M""#, Ok("01:30:00")),
            ("{MOOD}", r#""ok""#, Ok("ok")),
            ("{MOOD}", r#""bad""#, Err("is not valid for")),
            ("JSONB", r#""1""#, Ok(r#""1""#)),
            ("JSONB", r#"{"a":1.10}"#, Ok(r#"{"a": 1.10}"#)),
            ("NAME", &format!("\"{}\"", "n".repeat(64)), Err("would not be kept as it is")),
            ("CHAR(2)", r#""ab   ""#, Ok("ab")),
        ],
    );
}

#[test]
fn sqlite_rounds_and_reinterprets_nothing_however_a_type_is_declared() {
    try_types(
        &Shop::new(Engine::Sqlite, 1),
        &[
            ("STRING", r#""007""#, Err("would become another number")),
            ("STRING", r#""A07""#, Ok("A07")),
            ("TEXT", r#""007""#, Ok("007")),
            ("NUMERIC", "9007199254740993", Ok("9007199254740993")),
            ("NUMERIC", "0.12345678901234567", Err("significant digits")),
            ("MONEYISH", "0.12345678901234567", Err("would become another number")),
            ("INTEGER", "1.5", Err("no whole number")),
            ("BOOLEAN", "true", Ok("1")),
            ("DATETIME", r#""2026-03-02T10:15:00+01:00""#, Ok("2026-03-02 09:15:00")),
        ],
    );
}

#[test]
fn time_without_an_offset_is_in_the_time_zone_unless_the_clocks_change() {
    let shop = Shop::new(Engine::Postgres, 1);
    shop.run("CREATE TABLE {TIMES} (ID INTEGER PRIMARY KEY, AT TIMESTAMPTZ)");
    shop.send([r#"{"id":1,"at":"2026-07-01 12:00:00"}"#, r#"{"id":2,"at":"2026-10-25 02:30:00"}"#]);
    let database = shop.relay_database().time_zone("Europe/Berlin");
    let relay =
        Running::start(shop.builder(shop.upsert("TIMES", &["id", "at"])).database(database));
    await_inbox(&relay, |it| (it.applied, it.dead_lettered) == (1, 1));
    assert_eq!(shop.rows("SELECT AT AT TIME ZONE 'UTC' FROM {TIMES}"), ["2026-07-01 10:00:00"]);
    shop.assert_verdicts(&["needs an offset"]);
}

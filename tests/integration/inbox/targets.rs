//! The three targets, and the mistakes in them that show before any record is read.

use outbox_relay::Inbox;
use outbox_tests::rigs::Engine;

use super::{
    fixture::{Shop, record},
    on_both,
};

on_both!(
    inbox_table_gets_each_partition_in_order_and_resumes,
    upsert_keeps_every_digit_and_the_last_record_wins,
    procedure_is_called_once_for_each_record,
    wrong_target_is_refused_at_start,
);

#[test]
fn sqlite_has_both_kinds_of_table() {
    inbox_table_gets_each_partition_in_order_and_resumes(Engine::Sqlite);
    let shop = Shop::new(Engine::Sqlite, 1);
    shop.run("CREATE TABLE {PRICES} (ITEM TEXT PRIMARY KEY, PRICE DECIMAL(25, 2))");
    shop.send(
        ["1.5", "2.25", "12345678901234567890.10"].map(|it| format!(r#"{{"i":1,"p":{it}}}"#)),
    );
    shop.drain(shop.inbox("PRICES").column("ITEM", "i").column("PRICE", "p").key_column("ITEM"));
    assert_eq!(shop.rows("SELECT * FROM {PRICES}"), ["1|2.25"]);
    let misfit = "2 unfit-value: the value for PRICE has more than 15 significant digits";
    assert_eq!(shop.verdicts(), [misfit]);
}

fn inbox_table_gets_each_partition_in_order_and_resumes(engine: Engine) {
    let shop = Shop::new(engine, 3);
    let headers = [("eventId", "E-1"), ("eventType", "Paid"), ("aggregateId", "Zoë 注文")];
    let payload = r#"{"n": 12345678901234567890.10, "correlationId":"R'; --", "s":"😀"}"#;
    let long = format!(r#""{}""#, "é".repeat(200_000));
    shop.produce(&[record(2, &headers, payload), record(2, &[], &long)]);
    let numbered = |n: i32| record(n % 2, &[], n.to_string());
    shop.produce(&Vec::from_iter((0..700).map(numbered)));
    assert_eq!(shop.drain(shop.inbox("INBOXEVT")).applied, 702);
    shop.produce(&Vec::from_iter((700..777).map(numbered)));
    assert_eq!(shop.drain(shop.inbox("INBOXEVT")).applied, 77);

    let third = shop.rows(
        "SELECT EVENT_ID, EVENT_TYPE, AGGREGATE_ID, CORRELATION_ID, TOPIC, RECORD_OFFSET, PROCESSED_AT \
         FROM {INBOXEVT} WHERE PARTITION_ID = 2 ORDER BY INBOX_ID",
    );
    let topic = &shop.topic;
    assert_eq!(
        third,
        [format!("E-1|Paid|Zoë 注文|R'; --|{topic}|0|null"), format!("|||null|{topic}|1|null")]
    );
    let payloads = |n| {
        shop.rows(&format!(
            "SELECT PAYLOAD FROM {{INBOXEVT}} WHERE PARTITION_ID = {n} ORDER BY INBOX_ID"
        ))
    };
    assert!(payloads(2) == [payload, &long]);
    for partition in 0..2 {
        let expected = (partition..777).step_by(2).map(|n| n.to_string());
        assert_eq!(payloads(partition), Vec::from_iter(expected));
    }
}

fn prices(shop: &Shop<'_>) -> Inbox {
    shop.run(
        "CREATE TABLE {PRICES} (STORE SMALLINT NOT NULL, ITEM CHAR(8) NOT NULL, \
         PRICE DECIMAL(25, 2) NOT NULL, VALID_FROM DATE, CHANGED TIMESTAMP, NOTE VARCHAR(30), \
         ORIGIN VARCHAR(5) NOT NULL DEFAULT 'erp', PRIMARY KEY (STORE, ITEM))",
    );
    let inbox = shop.inbox("PRICES").column("store", "$.store").column("Item", "$.item.id");
    inbox.key_column("STORE").key_column("item")
}

fn upsert_keeps_every_digit_and_the_last_record_wins(engine: Engine) {
    let shop = Shop::new(engine, 1);
    let inbox = prices(&shop).column("PRICE", "$.prices[0]").column("VALID_FROM", "$.from");
    shop.send([
        r#"{"store":1,"item":{"id":"A"},"prices":[1],"note":"first"}"#,
        r#"{"store":"2","item":{"id":"A"},"prices":["-125e-2"],"note":"'); DROP TABLE X; --"}"#,
        r#"{"store":1.0,"item":{"id":"A"},"prices":[12345678901234567890.10],"from":"2026-03-02",
            "at":"2026-03-02T10:15:00.25+01:00"}"#,
    ]);
    shop.drain(inbox.column("CHANGED", "$.at").column("NOTE", "$.note"));
    assert_eq!(shop.verdicts(), [""; 0]);
    let rows = shop.rows("SELECT * FROM {PRICES} ORDER BY STORE");
    assert_eq!(
        rows,
        [
            "1|A|12345678901234567890.10|2026-03-02|2026-03-02 09:15:00.25|first|erp",
            "2|A|-1.25|null|null|'); DROP TABLE X; --|erp"
        ]
    );
}

fn procedure_is_called_once_for_each_record(engine: Engine) {
    let shop = Shop::new(engine, 1);
    shop.open_accounts(2);
    let credits =
        [("A-0", "0.10"), ("A-9", "1"), ("A-0", "12345678901234567890.10"), ("A-1", "-1")];
    shop.send(credits.map(|(account, amount)| shop.credit(account, amount)));
    let status = shop.drain(shop.crediting_inbox());
    assert_eq!(shop.balances(), ["12345678901234567890.20", "0.00"]);
    assert_eq!((status.applied, status.dead_lettered), (2, 2));
    for (verdict, offset) in shop.verdicts().iter().zip([1, 3]) {
        let start =
            format!("{offset} rejected: a constraint, a trigger or the procedure refused it");
        assert!(verdict.starts_with(&start) && !verdict.contains("A-9"), "{verdict}");
    }
}

fn wrong_target_is_refused_at_start(engine: Engine) {
    let shop = Shop::new(engine, 1);
    shop.open_accounts(1);
    shop.send(["{}"]);
    let keys = prices(&shop);
    let whole = keys.clone().column("PRICE", "$.price");
    let mut cases = vec![
        (keys, "would get no value"),
        (whole.clone().column("COST", "$.cost"), "has no column COST"),
        (whole.clone().column("price", "$.cost"), "is mapped twice"),
        (whole.clone().key_column("NOTE"), "gets no value"),
        (whole.clone().format("NOTE", "CYYMMDD"), "formats names NOTE, which gets no value"),
        (whole.table(shop.database.config_name("NOWHERE")), "does not exist"),
        (shop.inbox("PRICES"), "has no column EVENT_ID"),
        (shop.crediting_inbox().argument("{topic}"), "takes 4 arguments"),
        (shop.bare_inbox().procedure(shop.database.config_name("DEBIT")), "does not exist"),
    ];
    if engine == Engine::Derby {
        let fact = format!("COMMIT ON RETURN {}/CREDIT", shop.database.schema().unwrap());
        shop.session.execute("CALL BRIDGE.PRETEND(?, 'YES')", &[&fact]);
        cases.push((shop.crediting_inbox(), "commits apart from the inbox's offsets"));
    } else {
        let by_balance = shop.inbox("ACCOUNTS").column("ACCOUNT", "a").column("BALANCE", "b");
        cases.push((by_balance.key_column("BALANCE"), "no unique index"));
    }
    for (inbox, cause) in cases {
        let fault = shop.try_drain(inbox).unwrap_err();
        assert!(
            fault.cause().starts_with("inbox payments: ") && fault.cause().contains(cause),
            "{fault}"
        );
    }
    assert_eq!(shop.verdicts(), [""; 0]);
}

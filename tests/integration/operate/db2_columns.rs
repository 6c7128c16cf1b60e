//! The commands on a shop's own column types. Derby, like Db2, gives a bare marker its column's type.

use outbox_tests::{
    rigs::Engine,
    scenario::{numbers, order},
};

use crate::desk::{Desk, broken_order};

fn operate(desk: &Desk) {
    desk.session.load(&desk.table, [broken_order("A"), order("A", 1), order("B", 2)]);
    assert!(desk.fail(1, "run --until-empty").contains("their aggregates: 1"));
    assert_eq!(desk.json("status")["outboxes"][0]["first_pending"]["aggregate_id"], "A");
    assert!(desk.fail(1, "skip 99999999999").contains("is not pending"));
    desk.text("dead-letters discard --all");
    desk.text("run --until-empty");
    desk.text("replay --aggregate A --to-id 99999999999");
    desk.text("reconcile");
    desk.session
        .execute(&format!("UPDATE {} SET PROCESSED_AT = '2020-01-01 00:00:00'", desk.table), &[]);
    desk.text("purge --older-than 1d");
    let mut published = numbers(&desk.records());
    published.sort_unstable();
    assert_eq!((published, desk.ids()), (vec![1, 1, 2], vec![]));
}

#[test]
fn id_column_that_is_not_a_bigint() {
    for narrow in ["INTEGER", "SMALLINT"] {
        let desk = Desk::new(Engine::Derby, "");
        desk.session.execute(&format!("DROP TABLE {}", desk.table), &[]);
        desk.session.execute(&desk.database.outbox_ddl("OUTBOXEVT").replace("BIGINT", narrow), &[]);
        operate(&desk);
    }
}

/// Derby has no CCSIDs, so this shows only that the statements with the extra cast run.
#[test]
fn key_columns_with_ccsid_65535() {
    let desk = Desk::new(Engine::Derby, "");
    for column in ["EVENT_ID", "EVENT_TYPE", "AGGREGATE_ID"] {
        let fact = format!("CCSID {}/OUTBOXEVT.{column}", desk.database.schema().unwrap());
        desk.session.execute(&format!("CALL BRIDGE.PRETEND('{fact}', '65535')"), &[]);
    }
    operate(&desk);
}

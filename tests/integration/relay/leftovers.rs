//! A run until empty succeeds only if nothing is left.

use outbox_tests::{
    rigs::Engine,
    scenario::{Scenario, numbers, order},
};

/// MariaDB's reads skip locked rows, as Db2's do.
#[test]
fn committed_row_that_another_job_keeps_locked_fails_the_run() {
    let scenario = Scenario::new(Engine::MariaDb);
    scenario.session.load(&scenario.table, [order("A", 0), order("B", 1)]);
    let other = scenario.database.session();
    other.begin();
    other.execute(
        &format!("UPDATE {} SET CORRELATION_ID = 'x' WHERE OUTBOX_ID = 1", scenario.table),
        &[],
    );

    let left = scenario.run_until_empty(scenario.outbox()).unwrap_err();

    assert!(left.cause().ends_with("locked for 30s, such as 1"), "{left}");
    assert_eq!(numbers(&scenario.records()), [1]);
    other.rollback();
    scenario.drain(scenario.outbox());
}

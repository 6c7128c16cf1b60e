//! Shows that a dead letter holds its order's later events, and how an operator mends it.

use outbox_relay::{Database, Fault, OutboxTable, Relay, Scope};
use outbox_sql::admin::{Admin, Resolution, Selection};

use super::{
    TABLE,
    broker::{Broker, EVENTS},
    relay_until_empty, report,
    shop::{Order, Shop},
};
use crate::output::print;

pub async fn run(
    invalid: &Order,
    (shop, database, broker): (&Shop, &Database, &Broker),
    relay: impl Fn() -> Result<Relay, Fault>,
) -> Result<(), Fault> {
    let (id, admin) = (&invalid.id, Admin::open(OutboxTable::new(database, TABLE)?).await?);
    let later = shop.amend(invalid, 6)?;
    match relay_until_empty(relay()?).await {
        Err(fault) if fault.scope() == Scope::Row && admin.held_rows().await? == 1 => {}
        outcome => return outcome.and(Err(report::broken_promise(id))),
    }
    print(format!("\n4. A second event of {id} is committed. It waits behind the dead letter."))?;

    let corrected = shop.correct(invalid, 5)?;
    let dead = admin.dead_letters(&Selection::default(), None).await?;
    admin.resolve(&Vec::from_iter(dead.iter().map(|it| it.id)), Resolution::Retry).await?;
    print("\n5. An operator corrects the payload in the table, and runs `dead-letters retry`.\n")?;
    relay_until_empty(relay()?).await?;

    let (mut records, expected) = (broker.consume()?, [&corrected, &later]);
    records
        .retain(|it| it.topic == EVENTS && expected.iter().any(|order| order.event_id == it.key));
    if !records.iter().map(|it| &it.value).eq(expected.map(|order| &order.payload)) {
        return Err(report::broken_promise(id));
    }
    print(format!("Both events of {id} arrived, in their order: the quantities are 5 and then 6."))
}

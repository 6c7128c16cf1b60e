//! Business programs: they share aggregates, commit out of order, dawdle and roll back.

use std::time::Duration;

use tokio::{task::JoinHandle, time::Instant};

use super::{
    database::Row,
    ledger::Nature,
    world::{Shared, World},
};

const WRITERS: usize = 3;
const TRANSACTIONS_EACH: usize = 8;

pub fn start(world: &Shared) -> Vec<JoinHandle<()>> {
    (0..WRITERS).map(|_| tokio::spawn(write(world.clone()))).collect()
}

async fn write(world: Shared) {
    for _ in 0..TRANSACTIONS_EACH {
        // Bursts make writers overlap, and lulls give the faults time.
        let is_lull = world.lock().one_in(3);
        world.linger(if is_lull { 4_000 } else { 10 }).await;
        transact(&world).await;
    }
}

async fn transact(world: &Shared) {
    let (incarnation, size, aggregate) = {
        let world = &mut *world.lock();
        (world.database.incarnation, world.random.usize(1..5), world.random.usize(..4))
    };
    let _lock = world.lock().database.table_lock.clone();
    let (mut ids, mut events) = (Vec::new(), Vec::new());
    for _ in 0..size {
        {
            let world = &mut *world.lock();
            if world.database.incarnation != incarnation {
                return;
            }
            let (lane, nature) =
                ((world.random.usize(..6).saturating_sub(3), aggregate), nature(world));
            let event = world.ledger.inserted(lane, nature, &events);
            let tables = &mut world.database.tables;
            tables.last_id += 1;
            tables.rows.insert(tables.last_id, Row { event, ..Row::default() });
            ids.push(tables.last_id);
            events.push(event);
        }
        world.linger(12).await;
    }
    let dawdles = world.lock().one_in(6);
    world.linger(if dawdles { 3_000 } else { 150 }).await;

    let world = &mut *world.lock();
    if world.database.incarnation != incarnation {
        return;
    }
    let commits = !world.one_in(6);
    for (id, event) in ids.into_iter().zip(events) {
        if commits {
            world.database.tables.rows.get_mut(&id).unwrap().is_committed = true;
            world.ledger.committed(event);
        } else {
            world.database.tables.rows.remove(&id);
        }
    }
}

fn nature(world: &mut World) -> Nature {
    let soon = Instant::now() + Duration::from_millis(world.random.u64(..4_000));
    match world.random.u32(..40) {
        0 => Nature::NotJson,
        1 => Nature::RefusedByBroker,
        2 => Nature::RefusedEverywhere,
        3 => Nature::WaitsUntil(soon),
        4 | 5 => Nature::RejectedUntil(soon),
        _ => Nature::Good,
    }
}

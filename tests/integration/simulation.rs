//! The promises under every fault that the simulator can think of. It needs no server.

use std::{env, ops::Range, panic, thread};

use outbox_tests::simulator::{Sabotage, Tally, simulate};

/// `SEEDS=17` replays one seed, and `SEEDS=0..100000` runs many.
fn seeds() -> Range<u64> {
    let Ok(text) = env::var("SEEDS") else { return 0..2_000 };
    let number = |text: &str| text.parse::<u64>().expect("SEEDS is a number or FIRST..END");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

fn play(seed: u64) -> Tally {
    let outcome = panic::catch_unwind(|| simulate(seed, None)).unwrap_or(Err("a panic".into()));
    outcome.unwrap_or_else(|violation| {
        panic!(
            "{violation}\nreplay: SEEDS={seed} cargo test --workspace --test integration every_seed"
        )
    })
}

#[test]
fn promises_hold_and_the_backlog_drains_on_every_seed() {
    let tallies: Vec<Tally> = thread::scope(|scope| {
        let half =
            |offset| scope.spawn(move || Vec::from_iter(seeds().skip(offset).step_by(2).map(play)));
        [half(0), half(1)].into_iter().flat_map(|half| half.join().unwrap()).collect()
    });
    let total = |count: fn(&Tally) -> u64| tallies.iter().map(count).sum::<u64>();
    let totals = [
        ("records delivered", total(|tally| tally.delivered)),
        ("dead letters", total(|tally| tally.dead_lettered)),
        ("permitted duplicates", total(|tally| tally.duplicates)),
        ("refused marks", total(|tally| tally.refused_marks)),
        ("fenced transactions", total(|tally| tally.fenced_sends)),
        ("rows that a scan missed", total(|tally| tally.rows_missed_by_a_scan)),
    ];
    println!("{} seeds: {totals:?}", tallies.len());
    for (what, count) in totals {
        assert!(count >= tallies.len() as u64 / 100, "too few {what} to prove anything: {count}");
    }
}

#[test]
fn seed_replays_exactly() {
    for seed in 0..20 {
        assert_eq!(play(seed), play(seed), "seed {seed}");
    }
}

#[test]
fn each_sabotage_is_caught() {
    let cases = [
        (Sabotage::MarkBeforeTheAck, "loss"),
        (Sabotage::DropTheList, "order"),
        (Sabotage::MarkByRange, "loss"),
        (Sabotage::IgnoreEventIds, "loss"),
        (Sabotage::SkipCheckpointRecovery, "duplicate"),
        (Sabotage::IgnoreTheAnchor, "order"),
    ];
    for (sabotage, promise) in cases {
        let breaks =
            |seed: &u64| simulate(*seed, Some(sabotage)).is_err_and(|v| v.starts_with(promise));
        let caught = (0..2_000).find(breaks);
        println!("{sabotage:?} is caught by seed {caught:?}");
        assert!(caught.is_some(), "{sabotage:?} went unnoticed");
    }
}

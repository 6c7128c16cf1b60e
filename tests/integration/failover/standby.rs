//! A standby proves that it could do the owner's job.

use outbox_relay::{Key, State};
use outbox_tests::{
    rigs::Engine,
    scenario::{numbers, order},
};
use serde_json::json;

use crate::desk::{Desk, on_each_engine};

#[test]
fn standby_with_a_mistyped_topic_is_not_ready_and_never_takes_over() {
    let desk = Desk::new(Engine::Postgres, "");
    let owner = desk.start(desk.outbox());
    owner.await_state(State::Relaying);
    let standby = desk.start(desk.outbox().topic("odrers"));
    standby.await_fault("this standby can't take over: the topic odrers does not exist");
    let status = desk.await_status("the standby", |it| it["replicas"][1].is_object());
    assert!(status["replicas"][1]["not_ready"].as_str().unwrap().contains("odrers"), "{status}");

    owner.stop().unwrap();
    desk.insert(&order("A", 1));
    let successor = desk.start(desk.outbox());
    desk.await_pending(0);

    assert_eq!((numbers(&desk.records()), successor.status().published), (vec![1], 1));
}

#[test]
fn standby_with_another_topic_that_exists_leaves_the_lease_alone_at_first() {
    let desk = Desk::new(Engine::Postgres, "");
    let other = format!("{}.other", desk.topic);
    desk.kafka.create_topic(&other, 1, &[]);
    let owner = desk.start(desk.outbox());
    owner.await_state(State::Relaying);
    let standby = desk.start(desk.outbox().topic(&other));
    standby.await_state(State::Standby);
    assert_eq!(standby.status().differing_settings, ["topic"]);

    owner.stop().unwrap();

    standby.await_fault("this replica differs from the last one");
}

#[test]
fn status_shows_each_replicas_version_and_the_settings_that_differ() {
    on_each_engine(|engine| {
        let desk = Desk::new(engine, "");
        let owner = desk.start(desk.outbox());
        owner.await_state(State::Relaying);
        let standby = desk.start(desk.outbox().key(Key::AggregateId));

        let status = desk.await_status("the standby", |it| it["replicas"][1].is_object());

        let replicas = status["replicas"].as_array().unwrap().iter();
        let shown = replicas.map(|it| json!([it["role"], it["version"], it["differing_settings"]]));
        let version = env!("CARGO_PKG_VERSION");
        assert_eq!(
            Vec::from_iter(shown),
            [json!(["owner", version, []]), json!(["standby", version, ["key"]])]
        );
        assert!(desk.text("status").contains("differs from the owner in key"));
        standby.stop().unwrap();
        assert!(desk.json("status")["outboxes"][0]["replicas"][1].is_null());
    });
}

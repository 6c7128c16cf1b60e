//! The real program, started as the rendered pods would start it.

use outbox_tests::rigs::{NewEvent, PATIENCE, Postgres, wait_until};
use serde_json::json;

use crate::charts::Form;
use crate::kubelet::run_test_pod;
use crate::promtool::assert_firing;
use crate::release::{PASSWORD, Release, put_config_map, put_secret};

fn order(version: &str) -> (NewEvent, String) {
    let payload = format!(r#"{{"schemaVersion":"{version}","orderId":"O-1"}}"#);
    (NewEvent::new("OrderCreated", "O-1", &payload), payload)
}

#[track_caller]
fn assert_relays(release: &Release) {
    let (event, payload) = order("1.0");
    release.scenario.insert(&event);
    assert_eq!(release.scenario.kafka.wait_for(&release.scenario.topic, 1)[0].text(), payload);
    release.scenario.await_pending(0);
}

#[track_caller]
fn assert_helm_test(release: &Release, code: i32, shown: &str) {
    let finished = release.helm_test();
    assert_eq!(finished.code, Some(code), "{finished:#?}");
    assert!(finished.stdout.contains(shown) || finished.stderr.contains(shown), "{finished:#?}");
}

/// Nothing but `privateCa` makes the broker's certificate trusted.
#[test]
fn the_deployment_relays_with_mounted_secrets_schemas_and_authority() {
    let settings = [
        ("config.outbox[0].max_payload_bytes", json!(33_554_432)),
        (
            "config.outbox[0].routes",
            json!({"Rechnung \"Ü\"\\": "scenario-billing", "Paid": "scenario-billing"}),
        ),
        ("config.kafka.properties.linger", json!({"ms": 5})),
    ];
    let release = Release::start(Form::Deployment, PASSWORD, &settings);
    release.scenario.kafka.create_topic("scenario-billing", 1, &[]);
    assert_relays(&release);
    let owner = release.await_owner("relaying");
    assert_helm_test(&release, 0, "\"relaying\"");
    wait_until("the lease to show it", PATIENCE, || owner.exec(&["status"]).contains("relaying"));

    assert_eq!(owner.relay.stop().code, Some(0));
    assert_helm_test(&release, 1, &owner.address);
    let without_pods = run_test_pod(&release.namespace.admitted_test_pod(), "another", &[]);
    assert_eq!(without_pods.code, Some(1));
    assert!(without_pods.stderr.contains("has no pods"), "{without_pods:#?}");
}

#[test]
fn the_sidecar_relays_and_takes_a_new_schema_without_a_restart() {
    let wait = ("config.outbox[0].unknown_schema", json!("wait"));
    let release = Release::start(Form::Sidecar, PASSWORD, &[wait]);
    let Release { scenario, namespace, .. } = &release;
    assert_relays(&release);

    let (event, payload) = order("2.0");
    scenario.insert(&event);
    release.await_owner("holding");
    assert_helm_test(&release, 1, "\"standby\"");

    put_config_map(namespace, "orders-schemas", "OrderCreated.2.0.json", "{}");
    release.refresh_volumes();
    assert_eq!(scenario.kafka.wait_for(&scenario.topic, 2)[1].text(), payload);
    release.await_owner("relaying");
    assert_helm_test(&release, 0, "\"relaying\"");
}

#[test]
fn a_wrong_password_raises_alerts_fails_no_probe_and_is_mended_in_the_secret() {
    let rules = ("prometheusRule.enabled", json!(true));
    let release = Release::start(Form::Deployment, "wrong", &[rules]);
    for replica in &release.replicas {
        replica.relay.wait_for_outbox("orders", |outbox| outbox["state"] == "stalled");
        assert_eq!(replica.relay.get("/readyz").0, 503);
        assert_eq!(replica.probe("readinessProbe"), 200);
        assert_eq!(replica.probe("livenessProbe"), 200);
    }
    assert_helm_test(&release, 1, "password");
    let expected = ["OutboxRelayNoOwner", "OutboxRelaySignOnRefused", "OutboxRelayStalled"];
    assert_firing(&release, &expected);

    put_secret(&release.namespace, "ibmi-relay", PASSWORD);
    release.refresh_volumes();
    assert_relays(&release);
    release.await_owner("relaying");
    assert_firing(&release, &[]);
    assert_eq!(Postgres::shared().refused_passwords(&release.role), release.replicas.len());
}

//! Each way to sign on: accepted, refused, and with a secret that changes.

use std::fs;
use std::time::Duration;

use outbox_relay::Delivery;
use outbox_tests::rigs::{Login, PATIENCE, SecuredKafka, wait_until};
use outbox_tests::scenario::{numbers, order};
use outbox_tests::sidecar::Running;

use super::fixture::{
    Access, MODES, assert_not_ready, assert_relays, await_ready, broker, each, scenario,
};
use super::issuer::{Issuer, SECRET_PROPERTY};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn tls_mutual_tls_plain_and_oidc_relay_events() {
    for login in [Login::Tls, Login::MutualTls, Login::Plain] {
        assert_relays(&Access::by(login), Delivery::AtLeastOnce);
    }
    let issuer = Issuer::start("oidc-secret", HOUR);
    assert_relays(&issuer.access("oidc-secret"), Delivery::AtLeastOnce);
    // In each of two runs, the producer takes one, and so may the look at the topic's settings.
    assert!((2..=4).contains(&issuer.requests()), "{} tokens", issuer.requests());
    assert_relays(&issuer.access("oidc-secret"), Delivery::ExactlyOnce);
}

/// No other test uses SCRAM, whose one password this changes.
#[test]
fn scram_relays_events_and_follows_a_password_that_changes_under_it() {
    each(MODES, |delivery| assert_relays(&Access::by(Login::Scram), delivery));

    // An open connection stays signed on, so the relay is made to drop idle ones.
    let access = Access::by(Login::Scram).with("connections.max.idle.ms", "500");
    let access = access.with_file("sasl.password", SecuredKafka::PASSWORD);
    let relays = MODES.map(|delivery| {
        let scenario = scenario();
        let sidecar = access.sidecar(&scenario, delivery).env("OUTBOX_LOG__LEVEL", "debug");
        scenario.insert(&order("A", 0));
        (sidecar.start(&["run"]), sidecar, scenario)
    });
    relays.iter().for_each(|(_, _, scenario)| scenario.await_pending(0));
    broker().set_scram_password("second-password");

    each(relays, |(relay, sidecar, scenario)| {
        relay.wait_for_log("SASL authentication error");
        scenario.insert(&order("A", 1));
        assert_not_ready(&relay, &["refused the sign-on", "SCRAM-SHA-512"]);
        sidecar.write("sasl.password", "second-password");
        scenario.await_pending(0);
        await_ready(&relay);
        assert_eq!(numbers(&scenario.records()), [0, 1]);
    });
}

#[test]
fn oidc_secret_that_changes_while_running_is_picked_up() {
    each(MODES, |delivery| {
        let (issuer, scenario) = (Issuer::start("first", Duration::from_secs(4)), scenario());
        let sidecar = issuer.access("first").sidecar(&scenario, delivery);
        let relay = sidecar.start(&["run"]);
        scenario.insert(&order("A", 0));
        scenario.await_pending(0);

        issuer.set_secret("second");
        sidecar.write(SECRET_PROPERTY, "second");
        let tokens = issuer.tokens().len();
        let mut count = 1;
        while issuer.tokens().len() == tokens {
            scenario.insert(&order("A", count));
            scenario.await_pending(0);
            count += 1;
        }

        await_ready(&relay);
        let mut arrived = numbers(&scenario.records());
        if delivery == Delivery::AtLeastOnce {
            arrived.dedup();
        }
        assert_eq!(arrived, Vec::from_iter(0..count));
        wait_until("every client but the producer to close", PATIENCE, || clients(&relay) == 1);
    });
}

/// Each of librdkafka's clients has one main thread.
fn clients(relay: &Running) -> usize {
    let threads = fs::read_dir(format!("/proc/{}/task", relay.process().id())).unwrap().flatten();
    let names = threads.filter_map(|thread| fs::read_to_string(thread.path().join("comm")).ok());
    names.filter(|name| name == "rdk:main\n").count()
}

/// `correction` is a secret's file and its right value.
fn assert_refused(access: &Access, cause: &[&str], correction: Option<(&str, &str)>) {
    each(MODES, |delivery| {
        let scenario = scenario();
        scenario.insert(&order("A", 1));
        let sidecar = access.sidecar(&scenario, delivery);
        let relay = sidecar.start(&["run"]);

        assert_not_ready(&relay, cause);
        assert_eq!(scenario.pending(), 1);
        assert_eq!((scenario.records(), scenario.dead_letters()), (vec![], vec![]));

        if let Some((file, secret)) = correction {
            sidecar.write(file, secret);
            scenario.await_pending(0);
            await_ready(&relay);
            assert_eq!(numbers(&scenario.records()), [1]);
        }
    });
}

#[test]
fn wrong_password_stalls_until_its_file_is_corrected() {
    assert_refused(
        &Access::by(Login::Plain).with_file("sasl.password", "not-that-one"),
        &["Kafka refused the sign-on", "Invalid username or password"],
        Some(("sasl.password", SecuredKafka::PASSWORD)),
    );
}

#[test]
fn wrong_oidc_secret_stalls_until_its_file_is_corrected() {
    assert_refused(
        &Issuer::start("oidc-secret", HOUR).access("not-that-one"),
        &["no OAuth token for Kafka", "invalid_client"],
        Some((SECRET_PROPERTY, "oidc-secret")),
    );
}

#[test]
fn untrusted_broker_certificate_is_named() {
    let access =
        Access::by(Login::Tls).with_certificate_file("ssl.ca.location", "untrusted-ca.pem");
    assert_refused(&access, &["TLS to Kafka failed", "certificate verify failed"], None);
}

#[test]
fn untrusted_client_certificate_is_named() {
    let access = Access::by(Login::MutualTls)
        .with_certificate_file("ssl.certificate.location", "untrusted-client.pem")
        .with_certificate_file("ssl.key.location", "untrusted-client.key");
    assert_refused(&access, &["Kafka refused the client certificate"], None);
}

#[test]
fn wrong_protocol_for_the_port_is_named() {
    let plaintext = Access::by(Login::Tls).with("security.protocol", "PLAINTEXT");
    let no_sasl = Access::by(Login::Plain).with("security.protocol", "SSL");
    each([(plaintext, "may need TLS"), (no_sasl, "may need SASL")], |(access, cause)| {
        assert_refused(&access, &[cause, "security.protocol"], None);
    });
}

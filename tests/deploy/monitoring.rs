//! The alert rules, the dashboard and their page, against each other and a real scrape.

use std::collections::BTreeSet;

use outbox_relay::{Changes, Feed, Inbox, Relay};
use outbox_tests::rigs::{Engine, NewEvent, PATIENCE, wait_until};
use outbox_tests::rigs::{QueueManager, QueueMessage};
use outbox_tests::scenario::{Scenario, block_on};
use outbox_tests::sidecar::{self, Sidecar};
use serde_json::{Value, json};

use crate::charts::{FULL_NAME, Form};
use crate::cluster::{Namespace, items, text};
use crate::promtool::{assert_answered, assert_firing, samples};
use crate::release::{PASSWORD, Release, put_secret};
use crate::tools::{Run, read_source, source, tool};

const RULES: &str = "charts/outbox-relay/files/alerts.yaml";
const RULE_TESTS: &str = "tests/deploy/alerts.test.yaml";
const DASHBOARD: &str = "charts/outbox-relay/files/dashboard.json";
const PAGE: &str = "docs/monitoring.md";

/// What follows `prefix` on each line that starts with it.
fn after<'a>(text: &'a str, prefix: &str) -> Vec<&'a str> {
    text.lines().filter_map(|line| line.trim_start().strip_prefix(prefix)).collect()
}

fn metrics_named_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    words.filter(|word| word.starts_with("outbox_relay_")).collect()
}

/// The panels' queries as Grafana sends them, with "All" chosen in each variable.
fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&read_source(DASHBOARD)).unwrap();
    let targets = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    let expand = |target: &Value| {
        let mut query = text(&target["expr"]).replace("$__rate_interval", "4m");
        for variable in items(&dashboard["templating"]["list"]) {
            if let Some(all) = variable["allValue"].as_str() {
                query = query.replace(&format!("${}", text(&variable["name"])), all);
            }
        }
        query
    };
    targets.map(expand).collect()
}

#[test]
fn each_rule_fires_when_it_should_and_only_then() {
    tool("promtool").args(["check", "rules"]).arg(source(RULES)).succeed();
    tool("promtool").args(["test", "rules"]).arg(source(RULE_TESTS)).succeed();

    let tests = read_source(RULE_TESTS);
    for alert in after(&read_source(RULES), "- alert: ") {
        for expectation in [", exp_alerts: [] }", "\n        exp_alerts:\n"] {
            let case = format!("alertname: {alert}{expectation}");
            assert!(tests.contains(&case), "{RULE_TESTS} lacks {case:?}");
        }
    }
}

#[test]
fn each_alert_links_to_its_runbook_entry() {
    let (rules, page) = (read_source(RULES), read_source(PAGE));
    let alerts = after(&rules, "- alert: ");
    assert!(!alerts.is_empty());
    assert_eq!(after(&page, "### "), alerts);
    let links: Vec<_> = alerts.iter().map(|it| format!("{PAGE}#{}", it.to_lowercase())).collect();
    assert_eq!(after(&rules, "runbook_url: "), links);
}

/// A feed whose snapshot outlasts the test, so that its gauges show.
fn slow_feed(scenario: &Scenario) -> Value {
    let (database, topic) = (&scenario.database, format!("{}.items", scenario.topic));
    let create = format!("CREATE TABLE {} (ID INTEGER PRIMARY KEY)", database.sql_name("ITEM"));
    let fill = format!("INSERT INTO {} SELECT generate_series(1, 9999)", database.sql_name("ITEM"));
    [create, fill].iter().for_each(|sql| _ = database.session().execute(sql, &[]));
    scenario.kafka.create_topic(&topic, 1, &[]);
    let table = database.config_name("ITEM");
    let feed = Feed::new("items").table(&table).changes(Changes::Id);
    let relay = Relay::builder().database(scenario.relay_database()).feed(feed);
    block_on(relay.feed_admin("items").unwrap().create_missing()).unwrap();
    json!({
        "name": "items", "tables": [table], "topic": topic, "changes": "id", "fixed_lag": "1s",
        "snapshot_rows_per_second": 1,
    })
}

/// Only a feed on the stand-in has a journal, and the release runs on PostgreSQL.
fn scrape_of_a_journal_feed() -> String {
    let Scenario { database, kafka, topic, .. } = &Scenario::new(Engine::Derby);
    database.session().execute(
        &format!("CREATE TABLE {} (ID INTEGER PRIMARY KEY)", database.sql_name("ITEM")),
        &[],
    );
    let feed = format!(
        "[[feed]]\nname = 'journaled'\ntables = ['{}']\nchanges = 'journal'\ntopic = '{topic}'",
        database.config_name("ITEM")
    );
    let program =
        Sidecar::new(&(sidecar::config(&database.relay_connection(), &kafka.brokers()) + &feed));
    program.succeed(&["init", "--apply"]);
    let relay = program.start(&["run"]);
    wait_until("the journal to be read", PATIENCE, || {
        relay.status()["feeds"][0]["journal"].is_object()
    });
    relay.get("/metrics").1
}

fn scrape_of_a_feed_from_mq() -> String {
    let (mq, Scenario { kafka, topic, dead_letter_topic, .. }) =
        (QueueManager::stand_in(), &Scenario::new(Engine::Sqlite));
    let program = Sidecar::new(&format!(
        "[http]\nlisten = '127.0.0.1:0'\n[kafka]\nbrokers = '{}'\n{}[[feed]]\nname = 'queued'\nqueue = 'IN'\ntopic = '{topic}'\ndead_letter_topic = '{dead_letter_topic}'",
        kafka.brokers(),
        mq.section()
    ));
    mq.mqsc(&program.succeed(&["init"]));
    mq.put("IN", [QueueMessage::text("1")]);
    let relay = program.start(&["run"]);
    wait_until("the queue to be read", PATIENCE, || {
        relay.status()["feeds"][0]["queue_depth"].is_number()
    });
    relay.get("/metrics").1
}

#[test]
fn a_real_scrape_is_well_formed_and_has_what_the_rules_dashboard_and_page_name() {
    // A refused sign-on, an event and a dead letter give each panel something to show.
    let release = Release::start_with(Form::Deployment, "wrong", |scenario| {
        let (table, topic) = (scenario.database.config_name("INBOXEVT"), &scenario.topic);
        let tables = Inbox::new("back").group(topic).table(&table);
        block_on(tables.create_missing(&scenario.relay_database())).unwrap();
        let dead_letters = format!("{topic}.unfit");
        scenario.kafka.create_topic(&dead_letters, 1, &[]);
        let inbox = json!({
            "name": "back", "topics": [topic, scenario.dead_letter_topic], "group": topic,
            "table": table, "dead_letter_topic": dead_letters,
        });
        vec![
            ("prometheusRule.enabled", json!(true)),
            ("config.inbox", json!([inbox])),
            ("config.feed", json!([slow_feed(scenario)])),
        ]
    });
    release.replicas[0].relay.wait_for_outbox("orders", |outbox| outbox["state"] == "stalled");
    put_secret(&release.namespace, "ibmi-relay", PASSWORD);
    release.refresh_volumes();
    // A replica that wins both leases hands one over, so an owner stays only once they are shared.
    wait_until("each replica to own one job", PATIENCE, || {
        let states = release.replicas.iter().map(|replica| {
            let status = replica.relay.status();
            ["outboxes", "feeds"].map(|jobs| status[jobs][0]["state"].clone())
        });
        let states = Vec::from_iter(states);
        [["relaying", "standby"], ["standby", "relaying"]]
            .iter()
            .all(|shared| states.iter().any(|it| it == shared))
    });
    for payload in [r#"{"schemaVersion":"1.0","orderId":"O-1"}"#, "{"] {
        release.scenario.insert(&NewEvent::new("OrderCreated", "O-1", payload));
    }
    let owner = &release.await_owner("relaying").relay;
    owner.wait_for_outbox("orders", |it| it["open_dead_letters"] == 1 && it["backlog_rows"] == 0);
    // Each replica finds the corrected secret in its own time.
    wait_until("every replica's inbox to sign on", PATIENCE, || {
        release.replicas.iter().all(|it| it.relay.status()["inboxes"][0]["state"] == "relaying")
    });
    wait_until("the inbox to take both", PATIENCE, || {
        let inboxes = release.replicas.iter().map(|it| it.relay.status()["inboxes"][0].clone());
        let total = |name| inboxes.clone().map(|it| it[name].as_u64()).sum::<Option<u64>>();
        ["applied", "dead_lettered", "lag_records"].map(total) == [1, 1, 0].map(Some)
    });

    wait_until("the feed to estimate its snapshot", PATIENCE, || {
        release.scrapes().concat().contains("outbox_relay_feed_snapshot_seconds_left{")
    });

    let scrapes =
        [release.scrapes(), vec![scrape_of_a_journal_feed(), scrape_of_a_feed_from_mq()]].concat();
    for scrape in &scrapes {
        tool("promtool").args(["check", "metrics"]).succeed_with(scrape);
    }
    let scrape = scrapes.concat();
    let exported: BTreeSet<_> = samples(&scrape).map(|(name, _, _)| name).collect();
    for file in [RULES, DASHBOARD] {
        let contents = read_source(file);
        let named = metrics_named_in(&contents);
        assert!(
            !named.is_empty() && named.is_subset(&exported),
            "{file}: {:?}",
            &named - &exported
        );
    }
    let page = read_source(PAGE);
    let rows = after(&page, "| `outbox_relay_").into_iter();
    let mut documented: Vec<_> = rows.map(|row| row.split('`').next().unwrap()).collect();
    documented.sort_unstable();
    let families = after(&scrape, "# TYPE outbox_relay_").into_iter();
    let families = BTreeSet::from_iter(families.map(|it| it.split(' ').next().unwrap()));
    assert_eq!(documented, Vec::from_iter(families));

    assert_answered(&release, &scrapes, &dashboard_queries());
    assert_firing(&release, &["OutboxRelayDeadLetters", "OutboxRelayInboxDeadLetters"]);
}

#[test]
fn a_release_can_drop_and_change_rules() {
    let namespace = Namespace::restricted();
    let settings = json!({
        "enabled": true,
        "runbookUrl": "https://wiki.example.com/relay",
        "disabled": ["OutboxRelaySignOnRefused"],
        "overrides": {"OutboxRelayStalled": {"for": "15m", "labels": {"team": "orders"}}},
    });
    namespace.install(Form::Sidecar, &[("prometheusRule", settings)]);
    let first = &namespace.get("prometheusrule", FULL_NAME)["spec"]["groups"][0]["rules"][0];
    assert_eq!(first["alert"], "OutboxRelayStalled");
    assert_eq!(first["for"], "15m");
    assert_eq!(first["labels"], json!({"severity": "critical", "team": "orders"}));
    let runbook = &first["annotations"]["runbook_url"];
    assert_eq!(runbook, "https://wiki.example.com/relay#outboxrelaystalled");
}

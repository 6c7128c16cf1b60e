//! The ACLs that `init --kafka` prints: enough, each needed, and honoured when they change.

use outbox_relay::Delivery;
use outbox_tests::rigs::{Acl, KafkaRecord, Login, NewEvent, PATIENCE, wait_until};
use outbox_tests::scenario::{Scenario, numbers, order};
use outbox_tests::sidecar::{Running, Sidecar};

use super::fixture::{
    Access, MODES, assert_not_ready, await_ready, broker, each, outbox, scenario,
};

/// Orders go to a plain topic, and invoices through a template. The user has only this outbox.
struct Shop {
    scenario: Scenario<'static>,
    sidecar: Sidecar,
    principal: String,
    invoices: String,
}

impl Shop {
    fn new(delivery: Delivery) -> Self {
        let scenario = scenario();
        let name = &scenario.topic;
        let access = Access::by(Login::OAuthBearer)
            .with("sasl.oauthbearer.config", &format!("principal={name}"));
        let routing = format!("\ntopic = '{name}.by-type.{{event-type}}'\nroutes.OrderCreated = ");
        let outbox = outbox(&scenario, delivery).replace("\ntopic = ", &routing);
        let sidecar = access.sidecar_with(&scenario.database.connection_string(), &outbox);
        let invoices = format!("{name}.by-type.invoice-posted");
        broker().create_topic(&invoices, 1, &[]);
        Self { principal: format!("User:{name}"), scenario, sidecar, invoices }
    }

    fn printed_acls(&self) -> Vec<Acl> {
        let script = self.sidecar.succeed(&["init", "--kafka", "--principal", &self.principal]);
        script.lines().filter(|line| line.starts_with("kafka-acls.sh")).flat_map(parse).collect()
    }

    fn allow(&self, operation: &str, resource_type: &str, suffix: &str) -> Acl {
        let name = format!("{}{suffix}", self.scenario.topic);
        let acl = Acl::allow(&self.principal, operation, resource_type, &name);
        if suffix.ends_with('.') { acl.prefixed() } else { acl }
    }

    /// Relays an order, an invoice and a dead letter.
    fn start(&self) -> Running {
        let events = [order("A", 1), invoice(2), NewEvent::new("OrderCreated", "C", "{")];
        self.scenario.session.load(&self.scenario.table, events);
        self.sidecar.start(&["run"])
    }

    #[track_caller]
    fn assert_all_arrive(&self) {
        self.scenario.await_pending(0);
        assert_eq!(numbers(&self.scenario.records()), [1]);
        assert_eq!(numbers(&broker().read_all(&self.invoices)), [2]);
        assert_eq!(self.scenario.dead_letters().len(), 1);
    }
}

fn invoice(n: usize) -> NewEvent {
    NewEvent { event_type: "InvoicePosted".into(), ..order("B", n) }
}

fn parse(command: &str) -> Vec<Acl> {
    let words: Vec<_> = command.split(' ').map(|word| word.trim_matches('\'')).collect();
    let values = |option: &str| -> Vec<_> {
        let pairs = words.windows(2).filter(|pair| pair[0].strip_prefix("--") == Some(option));
        pairs.map(|pair| pair[1]).collect()
    };
    let types = ["topic", "group", "transactional-id"];
    let (on, name) = types.iter().find_map(|on| Some((on, *values(on).first()?))).unwrap();
    let acl = |operation| {
        let acl = Acl::allow(values("allow-principal")[0], operation, on, name);
        if values("resource-pattern-type") == ["prefixed"] { acl.prefixed() } else { acl }
    };
    values("operation").into_iter().map(acl).collect()
}

/// Operation, resource type, and what follows the scenario's name. At-least-once needs three.
const NEEDED: [(&str, &str, &str); 6] = [
    ("Write", "topic", ""),
    ("Write", "topic", ".dead"),
    ("Write", "topic", ".by-type."),
    ("Write", "topic", ".checkpoints"),
    ("Read", "topic", ".checkpoints"),
    ("Write", "transactional-id", ""),
];

#[test]
fn inbox_names_each_acl_that_it_lacks_and_the_printed_ones_are_enough() {
    let scenario = scenario();
    let (name, table) = (&scenario.topic, scenario.database.config_name("INBOXEVT"));
    let inbox = format!(
        "[[inbox]]\nname = 'back'\ntopics = '{name}'\ngroup = '{name}'\ntable = '{table}'\n\
         dead_letter_topic = '{name}.dead'"
    );
    let access = Access::by(Login::OAuthBearer)
        .with("sasl.oauthbearer.config", &format!("principal={name}"));
    let sidecar = access.sidecar_with(&scenario.database.connection_string(), &inbox);
    let shop =
        Shop { principal: format!("User:{name}"), scenario, sidecar, invoices: String::new() };
    let [write, read, read_dead, join] = <[Acl; 4]>::try_from(shop.printed_acls()).unwrap();
    let record = |value: &str| KafkaRecord { value: value.into(), ..KafkaRecord::default() };
    broker().produce(&shop.scenario.topic, &["{", "{}"].map(record));
    shop.sidecar.succeed(&["init", "--apply"]);
    let relay = shop.sidecar.start(&["run"]);
    let lacks = ["lacks Read on the group", "lacks Read on the topic", "lacks Write on the topic"];
    for (acl, lack) in [join, read, write].into_iter().zip(lacks) {
        wait_until(lack, PATIENCE, || relay.get("/readyz").1.contains(lack));
        broker().add_acls(&[acl]);
    }
    wait_until("the record", PATIENCE, || relay.status()["inboxes"][0]["applied"] == 1);
    await_ready(&relay);
    assert_eq!(shop.scenario.dead_letters().len(), 1);

    broker().trim(&shop.scenario.topic, 0, 2);
    let retry = || shop.sidecar.run(&["dead-letters", "retry", "--all"]).stderr;
    assert!(retry().contains("lacks Read on the topic"), "{}", retry());
    broker().add_acls(&[read_dead]);
    wait_until("the copy to be read", PATIENCE, || retry().contains("is still refused"));
}

#[test]
fn printed_acls_are_enough() {
    let shops = MODES.map(Shop::new);
    let printed = shops.each_ref().map(Shop::printed_acls);
    let needed = |shop: &Shop| NEEDED.map(|(right, on, suffix)| shop.allow(right, on, suffix));
    assert_eq!(printed[0], needed(&shops[0])[..3]);
    // The other tests of exactly-once run without this one, which only spares the broker's log.
    let optional = shops[1].allow("Describe", "group", "");
    assert_eq!(printed[1], [&needed(&shops[1])[..], &[optional]].concat());
    broker().add_acls(&printed.concat());

    each(shops, |shop| {
        let relay = shop.start();
        shop.assert_all_arrive();
        assert_eq!(relay.stop().code, Some(0));
        shop.scenario.insert(&order("A", 3));
        shop.sidecar.succeed(&["run", "--until-empty"]);
        assert_eq!(numbers(&shop.scenario.records()), [1, 3]);
    });
}

#[test]
fn each_missing_acl_is_named_and_waited_for() {
    let cases = (NEEDED[..3].iter().map(|needed| (Delivery::AtLeastOnce, needed)))
        .chain(NEEDED.iter().map(|needed| (Delivery::ExactlyOnce, needed)));
    let (mut shops, mut given, mut withheld) = (Vec::new(), Vec::new(), Vec::new());
    for (delivery, (right, on, suffix)) in cases {
        let shop = Shop::new(delivery);
        let missing = shop.allow(right, on, suffix);
        given.extend(shop.printed_acls().into_iter().filter(|acl| *acl != missing));
        withheld.push(missing);
        let name = if suffix.ends_with('.') {
            shop.invoices.clone()
        } else {
            format!("{}{suffix}", shop.scenario.topic)
        };
        shops.push((shop, format!("lacks {right} on the {} {name}. ", on.replace('-', " "))));
    }
    broker().add_acls(&given);

    // One at a time, or a sign-on that is slow in the crowd could be the first cause.
    let mut relays = Vec::new();
    for (shop, cause) in &shops {
        let relay = shop.start();
        assert_not_ready(&relay, &[cause]);
        assert_ne!(shop.scenario.pending(), 0, "{cause}");
        relays.push(relay);
    }

    broker().add_acls(&withheld);
    for (relay, (shop, _)) in relays.iter().zip(&shops) {
        shop.assert_all_arrive();
        await_ready(relay);
    }
}

#[test]
fn denied_topic_waits_while_another_flows_and_then_arrives_in_order() {
    let shops = MODES.map(Shop::new);
    broker().add_acls(&shops.each_ref().map(Shop::printed_acls).concat());
    let relays = shops.each_ref().map(Shop::start);
    shops.iter().for_each(Shop::assert_all_arrive);
    let denials =
        shops.each_ref().map(|shop| Acl::deny(&shop.principal, "Write", "topic", &shop.invoices));

    broker().add_acls(&denials);
    for (Shop { scenario, invoices, .. }, relay) in shops.iter().zip(&relays) {
        scenario.session.load(&scenario.table, (3..50).flat_map(|n| [invoice(n), order("A", n)]));
        assert_not_ready(relay, &[&format!("lacks Write on the topic {invoices}")]);
        scenario.await_pending(47);
        scenario.session.load(&scenario.table, [invoice(50), order("A", 50)]);
        scenario.await_pending(48);
        assert_eq!(numbers(&scenario.records()), Vec::from_iter([1].into_iter().chain(3..=50)));
        assert_eq!(numbers(&broker().read_all(invoices)), [2]);
    }

    broker().remove_acls(&denials);
    for (Shop { scenario, invoices, .. }, relay) in shops.iter().zip(&relays) {
        scenario.await_pending(0);
        await_ready(relay);
        assert_eq!(numbers(&broker().read_all(invoices)), Vec::from_iter(2..=50));
        assert_eq!(scenario.dead_letters().len(), 1);
    }
}

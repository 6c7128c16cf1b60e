//! A table named ITEM, its topic, and the program with a feed between them.

use std::{
    collections::BTreeMap,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use outbox_tests::{
    rigs::{
        Derby, Engine, Kafka, KafkaRecord, PATIENCE, Postgres, Session, TestDatabase, wait_until,
    },
    sidecar::{self, Running, Sidecar},
};
use serde_json::Value;

/// The usual table. `CHGTS` is stamped by default on an insert.
pub const ITEM: &str =
    "ID INTEGER NOT NULL PRIMARY KEY, NAME VARCHAR(40), CHGTS TIMESTAMP NOT NULL DEFAULT NOW";
pub const POLLED: &str = "changes = 'timestamp'\nchanged_at = 'CHGTS'\npoll_interval = '100ms'\n";
pub const JOURNAL: &str = "changes = 'journal'\n";
pub const ONE_COPY: &str = "changes = 'none'\n";
pub const EXACTLY_ONCE: &str = "delivery = 'exactly-once'\ntransactional_id = 'TOPIC'\ncheckpoint_topic = 'TOPIC.checkpoints'\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Postgres,
    Sqlite,
    /// The stand-in IBM i, through the native driver.
    Native,
    /// The same, through an ODBC driver.
    Odbc,
}

pub struct Shop {
    pub database: TestDatabase,
    pub session: Session,
    pub kafka: &'static Kafka,
    pub topic: String,
    pub sidecar: Sidecar,
}

impl Way {
    pub fn named(name: &str) -> Self {
        let all = [Self::Postgres, Self::Sqlite, Self::Native, Self::Odbc];
        all.into_iter().find(|way| format!("{way:?}").eq_ignore_ascii_case(name)).unwrap()
    }

    /// Feeds have servers of their own, because they wait for any test's open transaction.
    pub fn database(self) -> TestDatabase {
        static POSTGRES: LazyLock<Postgres> = LazyLock::new(Postgres::start);
        static DERBY: LazyLock<Derby> = LazyLock::new(|| Derby::start_with_lock_timeout(2));
        match self {
            Self::Postgres => POSTGRES.fresh_database(),
            Self::Sqlite => TestDatabase::new(Engine::Sqlite),
            Self::Native => DERBY.fresh_database(),
            Self::Odbc => DERBY.fresh_database().through_odbc(),
        }
    }
}

impl Shop {
    pub fn new(way: Way, columns: &str, keys: &str) -> Self {
        Self::on(way.database(), columns, keys)
    }

    pub fn on(database: TestDatabase, columns: &str, keys: &str) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let (kafka, topic) =
            (Kafka::shared(), format!("feed-{}", NEXT.fetch_add(1, Ordering::Relaxed)));
        kafka.create_topic(&topic, 3, &[("cleanup.policy", "compact")]);
        if keys.contains("exactly-once") {
            kafka.create_topic(
                &format!("{topic}.checkpoints"),
                1,
                &[("cleanup.policy", "compact")],
            );
        }
        let shop =
            Self { session: database.session(), database, kafka, topic, sidecar: Sidecar::new("") };
        shop.sql(&format!("CREATE TABLE ITEM ({columns})"));
        shop.configure(keys);
        shop.sidecar.succeed(&["init", "--apply"]);
        shop
    }

    /// In the keys, `TOPIC` and `TABLE` stand for this shop's own.
    pub fn configure(&self, keys: &str) {
        let servers = sidecar::config(&self.database.relay_connection(), &self.kafka.brokers());
        let dialect = if self.database.engine() == Engine::Derby {
            "[database]\ndialect = 'db2i'\n"
        } else {
            "[database]\n"
        };
        let feed =
            format!("[[feed]]\nname = 'items'\ntables = ['TABLE']\ntopic = 'TOPIC'\n{keys}\n");
        let feed =
            feed.replace("TOPIC", &self.topic).replace("TABLE", &self.database.config_name("ITEM"));
        self.sidecar.write("outbox-relay.toml", servers.replace("[database]\n", dialect) + &feed);
    }

    /// In a statement, `ITEM` stands for the table and `NOW` for the database's local time.
    pub fn statement(&self, sql: &str) -> String {
        let now = match self.database.engine() {
            Engine::Postgres => "LOCALTIMESTAMP",
            Engine::Sqlite => "(strftime('%Y-%m-%d %H:%M:%f', 'now'))",
            _ => "CURRENT TIMESTAMP",
        };
        sql.replace("ITEM", &self.database.sql_name("ITEM")).replace("NOW", now)
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) {
        self.session.execute(&self.statement(sql), &[]);
    }

    /// Inserts rows of these values into these columns, in one transaction.
    pub fn insert(&self, columns: &str, rows: impl IntoIterator<Item = String>) {
        self.session.begin();
        for rows in Vec::from_iter(rows).chunks(100) {
            self.sql(&format!("INSERT INTO ITEM ({columns}) VALUES ({})", rows.join("), (")));
        }
        self.session.commit();
    }

    pub fn insert_items(&self, ids: std::ops::Range<usize>) {
        self.insert("ID, NAME", ids.map(|id| format!("{id}, 'item {id}'")));
    }

    /// A session whose open transaction has written only to another table.
    pub fn writer_elsewhere(&self) -> Session {
        let (writer, other) = (self.database.session(), self.database.sql_name("OTHER"));
        writer.execute(&format!("CREATE TABLE {other} (ID INTEGER)"), &[]);
        writer.begin();
        writer.execute(&format!("INSERT INTO {other} VALUES (1)"), &[]);
        writer
    }

    /// Has the stand-in answer as told. In the fact, `TABLE` stands for `LIBRARY/ITEM`, and `LIBRARY` for its library.
    pub fn pretend(&self, fact: &str, answer: &str) {
        let fact = fact
            .replace("TABLE", "LIBRARY/ITEM")
            .replace("LIBRARY", self.database.schema().unwrap());
        self.session.execute("CALL BRIDGE.PRETEND(?, ?)", &[&fact, answer]);
    }

    /// Runs a CL command as another job.
    pub fn command(&self, command: &str) {
        let command = command.replace("LIBRARY", self.database.schema().unwrap());
        self.database.session().execute("CALL QSYS2.QCMDEXC(?)", &[&command]);
    }

    pub fn start(&self) -> Running {
        self.sidecar.start(&["run"])
    }

    /// Runs until the feed has caught up, and gives all that the topic has.
    #[track_caller]
    pub fn drain(&self) -> Vec<KafkaRecord> {
        self.sidecar.succeed(&["run", "--until-empty"]);
        self.records()
    }

    /// The last message of a run that must fail.
    #[track_caller]
    pub fn refusal(&self) -> String {
        let finished = self.sidecar.run(&["run", "--until-empty"]);
        assert!(matches!(finished.code, Some(1 | 2)), "{finished:#?}");
        finished.stderr.lines().last().unwrap().into()
    }

    pub fn records(&self) -> Vec<KafkaRecord> {
        self.kafka.read_all(&self.topic)
    }

    /// What compaction would leave: each key's last value.
    pub fn copy(&self) -> BTreeMap<String, Value> {
        let mut copy = BTreeMap::new();
        for record in self.records() {
            match record.is_tombstone {
                true => copy.remove(&record.key),
                false => copy.insert(record.key.clone(), row(&record)),
            };
        }
        copy
    }

    /// The `NAME` of each `ID` in that copy.
    pub fn names(&self) -> BTreeMap<u64, String> {
        let pair = |row: Value| {
            (row["ID"].as_u64().unwrap(), row["NAME"].as_str().unwrap_or_default().into())
        };
        self.copy().into_values().map(pair).collect()
    }

    #[track_caller]
    pub fn await_name(&self, id: u64, name: &str) {
        wait_until(&format!("row {id} to be {name}"), PATIENCE, || {
            self.names().get(&id).is_some_and(|it| it == name)
        });
    }
}

/// A record's value, with its names in upper case whatever the database folds them to.
pub fn row(record: &KafkaRecord) -> Value {
    let row: serde_json::Map<_, _> = serde_json::from_slice(&record.value).unwrap();
    row.into_iter().map(|(name, value)| (name.to_uppercase(), value)).collect()
}

#[track_caller]
pub fn await_feed(relay: &Running, condition: impl Fn(&Value) -> bool) -> Value {
    let mut feed = Value::Null;
    relay.process().wait_until_ready(|| {
        feed = relay.status()["feeds"][0].take();
        condition(&feed)
    });
    feed
}

/// Waits until the feed has stalled for a cause that holds this text, and gives cause and remedy.
#[track_caller]
pub fn await_stall(relay: &Running, text: &str) -> String {
    let has_text = |feed: &Value| {
        feed["fault"]["cause"]
            .as_str()
            .is_some_and(|it| it.to_uppercase().contains(&text.to_uppercase()))
    };
    await_feed(relay, |feed| feed["state"] == "stalled" && has_text(feed))["fault"].to_string()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.to_uppercase().contains(&part.to_uppercase()), "no {part:?} in: {text}");
    }
}

/// These are older than any transaction that another test has open on the same server.
pub fn insert_old_items(shop: &Shop, ids: std::ops::Range<usize>) {
    shop.insert("ID, NAME, CHGTS", ids.map(|id| format!("{id}, 'old', '2020-01-01 12:00:00'")));
}

pub fn await_a_later_second(shop: &Shop) {
    let from = if shop.database.engine() == Engine::Derby { " FROM SYSIBM.SYSDUMMY1" } else { "" };
    let second = || {
        shop.session.column(&shop.statement(&format!("SELECT NOW{from}")), &[])[0][..19].to_owned()
    };
    let first = second();
    wait_until("the clock to tick", PATIENCE, || second() != first);
}

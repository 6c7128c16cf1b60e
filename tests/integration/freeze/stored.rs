//! Tables and a checkpoint that a release left behind. Every later one must go on from them.

use outbox_tests::{
    rigs::{Engine, KafkaRecord},
    scenario::numbers,
};

use super::read;
use crate::desk::{Desk, ENGINES, on_each_engine};

const KEYS: &str = "delivery = 'exactly-once'\ntransactional_id = 'TOPIC'\n\
    checkpoint_topic = 'TOPIC.checkpoints'\n\
    [[inbox]]\nname = 'back'\ntopics = 'TOPIC.in'\ngroup = 'TOPIC'\ndead_letter_topic = 'TOPIC.dead'\n\
    repeat_window = '1d'\n";

fn record(key: &str, value: &str) -> KafkaRecord {
    KafkaRecord { key: key.into(), value: value.into(), ..KafkaRecord::default() }
}

/// The rows come from a run on SQLite. It was killed after it had committed rows 3 and 4 to Kafka, and before it had marked them.
fn restore(engine: Engine, layout: &str) -> Desk {
    let desk = Desk::new(engine, KEYS);
    let inbox_table = format!("table = '{}'", desk.database.config_name("INBOXEVT"));
    desk.sidecar.write("outbox-relay.toml", desk.sidecar.read_config() + &inbox_table);
    for table in ["OUTBOXEVT", "OUTBOXLSE", "OUTBOXBAT", "OUTBOXDLQ", "OUTBOXVER"] {
        desk.session.execute(&format!("DROP TABLE {}", desk.database.sql_name(table)), &[]);
    }
    let library = desk.database.schema().map(|name| format!("{name}.")).unwrap_or_default();
    let stored = |file: &str| {
        let text = read(&format!("tests/stored/{layout}/{file}")).replace("ORDERLIB.", &library);
        let key = format!("'{}'", engine.fold("OUTBOXEVT"));
        text.replace("stored-topic", &desk.topic).replace("'OUTBOXEVT'", &key)
    };
    let (_, dialect) = ENGINES.iter().find(|(known, _)| *known == engine).unwrap();
    for sql in (stored(&format!("{dialect}.sql")) + &stored("rows.sql")).split_terminator(";\n") {
        desk.session.execute(sql.trim(), &[]);
    }
    desk.create_checkpoint_topic();
    desk.kafka
        .produce(&desk.checkpoint_topic(), &[record(&desk.topic, &stored("checkpoint.json"))]);
    let incoming = ["E-1", "E-1", "E-2"].map(|id| record("", &format!(r#"{{"eventId":"{id}"}}"#)));
    desk.kafka.create_topic(&format!("{}.in", desk.topic), 1, &[]);
    desk.kafka.produce(&format!("{}.in", desk.topic), &incoming);
    desk
}

#[test]
fn layout_1_opens_whole_and_resumes() {
    on_each_engine(|engine| {
        let desk = restore(engine, "layout-1");
        desk.text("init --apply");
        let status = desk.json("status");
        assert_eq!(status["outboxes"][0]["backlog_rows"], 3);
        assert_eq!(status["inboxes"][0]["lag_records"], 2);

        desk.text("run --until-empty");

        assert_eq!(
            (numbers(&desk.records()), desk.dead_letters().len(), desk.pending()),
            (vec![5], 0, 0)
        );
        assert_eq!(desk.dead_letter_states(), ["open invalid-json"; 2]);
        let offsets = format!(
            "SELECT RECORD_OFFSET FROM {} ORDER BY INBOX_ID",
            desk.database.sql_name("INBOXEVT")
        );
        assert_eq!(desk.session.column(&offsets, &[]), ["0", "2"]);
    });
}

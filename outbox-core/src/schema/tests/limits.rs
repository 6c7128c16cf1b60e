use std::time::Duration;

use cpu_time::ThreadTime;
use serde_json::{Value, json};

use super::*;

fn timed_fate(schema: &Value, payload: &Value) -> Fate {
    let (_folder, schemas) = load(&[("T.1.json", &schema.to_string())]);
    let (payload, start) = (payload.to_string(), ThreadTime::now());
    let fate = fate(&schemas, "T", &payload);
    assert!(start.elapsed() < Duration::from_secs(5), "{schema} took {:?}", start.elapsed());
    fate
}

#[test]
fn a_payload_that_takes_too_long_to_match_is_a_dead_letter() {
    let (long, password) = ("a".repeat(200_000), r"(?=.*[A-Z])(?=.*\d)");
    let cases = [
        (json!({ "pattern": password }), json!(long)),
        (json!({ "not": { "pattern": "^(?:(?=.*x).)*$" } }), json!(long.clone() + "x")),
        (
            json!({ "items": { "not": { "pattern": password } } }),
            json!(vec![&long[..2_000]; 2_000]),
        ),
        (json!({ "patternProperties": { password: false } }), json!({ &long: 1 })),
    ];
    for (schema, payload) in cases {
        assert_eq!(timed_fate(&schema, &payload), Fate::Dead(Reason::TooLarge), "{schema}");
    }
}

#[test]
fn a_long_payload_that_is_quick_to_match_is_judged() {
    let long = "a".repeat(200_000);
    let violation = Fate::Dead(Reason::SchemaViolation);
    let anchored = json!({ "pattern": r"^(?=.*[A-Z])(?=.*\d)" });
    assert_eq!(timed_fate(&anchored, &json!(long.clone() + "A1")), Fate::Passes);
    assert_eq!(timed_fate(&anchored, &json!(long)), violation);
    assert_eq!(timed_fate(&json!({ "pattern": "^(a+)+$" }), &json!(long + "b")), violation);
    assert_eq!(timed_fate(&json!({ "pattern": r"^\d+$" }), &json!("١٢")), violation);
}

#[test]
fn wide_arrays_and_deep_alternatives_take_no_longer_than_their_size() {
    let wide = Value::from_iter((0..100_000).map(|n| json!({ "n": n })));
    assert_eq!(timed_fate(&json!({ "uniqueItems": true }), &wide), Fate::Passes);
    let branch = json!({ "type": "array", "items": { "$ref": "#" } });
    let deep = (0..90).fold(json!(1), |inner, _| json!([inner]));
    let fate = timed_fate(&json!({ "anyOf": [branch, { "allOf": [branch] }] }), &deep);
    assert_eq!(fate, Fate::Dead(Reason::SchemaViolation));
}

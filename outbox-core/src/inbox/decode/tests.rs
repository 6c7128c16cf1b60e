use super::*;
use crate::inbox::Partition;

fn decoder(sources: &[&str]) -> Decoder {
    let sources = sources.iter().map(|text| Source::parse(text).unwrap()).collect();
    Decoder { max_payload_bytes: 400, sources, drops_repeats: true, ..Decoder::default() }
}

fn message(key: Option<&str>, headers: &[(&str, &str)], value: &[u8]) -> Message {
    Message {
        partition: Partition { topic: "t".into(), number: 3 },
        offset: 7,
        key: key.map(Into::into),
        headers: headers.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect(),
        value: Some(value.into()),
    }
}

fn fields(sources: &[&str], value: &str) -> Vec<Field> {
    decoder(sources)
        .decode_one(&message(None, &[], value.as_bytes()), None)
        .unwrap()
        .unwrap()
        .fields
}

#[track_caller]
fn rejection(decoder: &Decoder, value: &[u8]) -> String {
    match decoder.decode_one(&message(None, &[], value), None) {
        Err(Decision::Reject(why)) => format!("{}: {}", why.reason(), why.detail()),
        other => panic!("{other:?}"),
    }
}

fn json(text: &str) -> Field {
    Field::Json(text.into())
}

#[test]
fn fields_come_as_they_were_written() {
    let value = "\u{feff} {\"a\" : [1, 12345678901234567890.10 ],\"\\u0073\":\"\\u00e9\",\"n\":null,\"e\":{ }}  \0";
    let sources =
        ["$.a[1]", "s", "$.n", "$.n.x", "$.s.x", "$.e.x", "$.a[2]", "$.a", "{Offset}", "{key}"];
    let expected = [
        json("12345678901234567890.10"),
        Field::Text("é".into()),
        Field::Null,
        Field::Null,
        Field::Absent,
        Field::Absent,
        Field::Absent,
        json("[1, 12345678901234567890.10 ]"),
        json("7"),
        Field::Absent,
    ];
    assert_eq!(fields(&sources, value), expected);
}

#[test]
fn value_that_is_no_json_is_named_for_what_it_seems_to_be() {
    let long = format!("\"{}\"", "x".repeat(400));
    let cases: [(&[u8], _); 14] = [
        (b"", "invalid-json: the value is empty"),
        (b"\0\0\0\0\x07\x06abc", "Avro or Protobuf, with the id 7"),
        (b"<order/>", "XML"),
        (b"1;4111;x", "CSV"),
        (b"hello", "plain text"),
        (b"Struct{id=1}", "StringConverter"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"{\0\"\0", "UTF-16"),
        (b"\xc0\x7f\x81\x7f\x7a\xf1\xd0", "EBCDIC"),
        (b"{\"a\":\"\xe9\"}", "another encoding than UTF-8"),
        (b"{\"a\":4111", "broken or cut off"),
        (b"\x08\x96\x01", "binary data"),
        (&[b'['; 101], "too-large"),
        (long.as_bytes(), "too-large"),
    ];
    for (value, kind) in cases {
        let said = rejection(&decoder(&["{payload}"]), value);
        assert!(said.contains(kind) && !said.contains("4111"), "{said}");
    }
}

#[test]
fn record_that_is_not_meant_for_the_mapping_says_what_it_is() {
    let decoder = Decoder { keys: vec![0], ..decoder(&["$.id", "$.after.price", "{offset}"]) };
    let cases = [
        ("null", "JSON's null"),
        (r#""{\"id\":1}""#, "JSON inside a string"),
        (r#"{"refund":1}"#, "none of the mapped fields;"),
        (r#"{"id":1,"after":null}"#, "none of the mapped fields beside the key"),
        (r#"[{"id":1}]"#, "an array"),
        ("17", "a single JSON value"),
        (r#"{"id":1,"id":2,"after":{"price":1}}"#, "$.id is there twice"),
    ];
    for (value, what) in cases {
        let said = rejection(&decoder, value.as_bytes());
        assert!(said.contains(what), "{value}: {said}");
    }
}

#[test]
fn connects_envelope_is_unwrapped_unless_the_mapping_enters_it() {
    let wrapped = r#"{"schema":{"type":"struct"},"payload":{"n":1.10,"eventId":"e"}}"#;
    assert_eq!(fields(&["$.n", "{event-id}"], wrapped), [json("1.10"), Field::Text("e".into())]);
    assert_eq!(fields(&["$.payload.n"], wrapped), [json("1.10")]);
    for own in
        [r#"{"schema":"v1","payload":1}"#, r#"{"schema":null,"payload":1,"n":2}"#, "[null,1]"]
    {
        assert_eq!(fields(&["{payload}"], own), [json(own)]);
    }
    let decimal = r#"{"schema":{"type":"struct","fields":[{"field":"n","type":"bytes",
        "name":"org.apache.kafka.connect.data.Decimal"}]},"payload":{"n":"1234"}}"#;
    assert!(rejection(&decoder(&["$.n"]), decimal.as_bytes()).contains("decimal.format=NUMERIC"));
    assert_eq!(fields(&["$.n"], &decimal.replace(r#""1234""#, "12.34")), [json("12.34")]);
}

#[test]
fn keys_and_headers_are_sources() {
    let decoder = decoder(&["{key:$.no}", "{ Header : Kind }", "{header:other}"]);
    for key in [
        r#"{"no":7}"#,
        r#"{"schema":{"type":"struct"},"payload":{"no":7}}"#,
        "\0\0\0\0\u{1}{\"no\":7}",
    ] {
        let decoded = decoder.decode_one(&message(Some(key), &[("kind", "Paid")], b"{}"), None);
        assert_eq!(
            decoded.unwrap().unwrap().fields,
            [json("7"), Field::Text("Paid".into()), Field::Absent]
        );
    }
}

#[test]
fn id_of_an_entity_is_no_event_id() {
    let decoder = Decoder { keys: vec![0], ..decoder(&["$.no", "$.n"]) };
    let id = |headers: &[(&str, &str)]| {
        decoder
            .decode_one(&message(Some("E"), headers, br#"{"no":7,"n":1}"#), None)
            .unwrap()
            .unwrap()
            .event_id
    };
    assert_eq!(id(&[("id", "E")]).as_deref(), Some("E"));
    assert_eq!((id(&[("id", "7")]), id(&[("id", "A"), ("aggregateId", "A")])), (None, None));
}

use super::*;

#[test]
fn numbers_are_judged_by_every_digit() {
    let cases = [
        (
            r#"{"uniqueItems":true}"#,
            "[89014103211118510720, 89014103211118510721]",
            "[89014103211118510720, 8.901410321111851072e19]",
        ),
        (
            r#"{"uniqueItems":true}"#,
            r#"[{"a":0.10000000000000000001}, {"a":0.1}]"#,
            "[1.5, 1.50000000000000000000]",
        ),
        (r#"{"type":"integer"}"#, "1234567890123456789012345678901.0", "12345678901234567.5"),
        (r#"{"type":"integer"}"#, "1e30", "1e-30"),
        (r#"{"multipleOf":0.01}"#, "1234567890123456.78", "1234567890123456.789"),
        (r#"{"multipleOf":0.01}"#, "19.99", "0.001"),
        (
            r#"{"multipleOf":3}"#,
            "-3000000000000000000000000000003",
            "3000000000000000000000000000001",
        ),
        (
            r#"{"maximum":9999999999999999999999999999999}"#,
            "9999999999999999999999999999999",
            "10000000000000000000000000000000",
        ),
        (
            r#"{"minimum":-99999999999999999999.99}"#,
            "-99999999999999999999.99",
            "-99999999999999999999.991",
        ),
        (r#"{"minimum":0}"#, "-0.0", "-12345678901234567890"),
        (r#"{"maximum":100}"#, "-12345678901234567890", "100.00000000000000000001"),
        (r#"{"exclusiveMinimum":0}"#, "1e-380", "0e5"),
        (r#"{"exclusiveMaximum":1e20}"#, "99999999999999999999", "100000000000000000000"),
        (
            r#"{"$schema":"http://json-schema.org/draft-04/schema#","maximum":5,"exclusiveMaximum":true}"#,
            "4.99999999999999999999",
            "5",
        ),
        (r#"{"const":89014103211118510720}"#, "89014103211118510720.00", "89014103211118510721"),
        (
            r#"{"enum":[89014103211118510720,89014103211118510721]}"#,
            "89014103211118510721",
            "1000000000000000",
        ),
        (
            r#"{"items":{"maxLength":20}}"#,
            r#"["\"1234567890123456789"]"#,
            r#"["123456789012345678901"]"#,
        ),
    ];
    for (schema, good, bad) in cases {
        let (_folder, schemas) = load(&[("T.1.json", schema)]);
        assert_eq!(fate(&schemas, "T", good), Fate::Passes, "{schema} {good}");
        assert_eq!(fate(&schemas, "T", bad), Fate::Dead(Reason::SchemaViolation), "{schema} {bad}");
    }
}

#[test]
fn a_number_too_long_to_calculate_with_is_a_dead_letter() {
    let (_folder, schemas) = load(&[("T.1.json", r#"{"multipleOf":0.01}"#)]);
    for number in ["1e-999999999", &format!("0.{}", "1".repeat(500))] {
        assert_eq!(fate(&schemas, "T", number), Fate::Dead(Reason::TooLarge));
    }
}

#[test]
fn a_registry_gets_long_numbers_as_they_were_written() {
    let bounds = r#"{"maximum":99999999999999999999.99,"minimum":-89014103211118510721}"#;
    let (_folder, schemas) = load(&[("T/1.json", r#"{"$ref":"../n.json"}"#), ("n.json", bounds)]);
    assert!(schemas.texts()[0].2.contains(bounds), "{:?}", schemas.texts());
}

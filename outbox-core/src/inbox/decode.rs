//! Unwraps, decrypts and validates a record, and picks its fields.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    sync::{Arc, Mutex, PoisonError},
};

use serde_json::value::RawValue;

use super::{Field, Message, Source};
use crate::{
    Decision, Fault, Keyring, Reason, Rejection, Scope, UnknownSchema,
    format::Received,
    model::unpad_payload,
    off_thread::off_thread,
    pipeline::{Payload, type_and_version},
    protect::Rules,
    schema::{Catalog, Schemas},
};

/// How one inbox reads its records.
pub struct Decoder {
    /// Without them a payload need only be JSON.
    pub schemas: Option<Schemas>,
    /// What to do without a schema.
    pub unknown_schema: UnknownSchema,
    /// Without it, encrypted fields stay as they are.
    pub keyring: Option<Keyring>,
    /// The keys that have opened a field. Any other may be the wrong file under the right name.
    pub proven_keys: Mutex<BTreeSet<String>>,
    /// Longer payloads are dead letters.
    pub max_payload_bytes: usize,
    /// One for each column or argument.
    pub sources: Vec<Source>,
}

/// A record that has passed.
#[derive(Debug, PartialEq, Eq)]
pub struct Decoded {
    /// By which a repeat is known.
    pub event_id: Option<String>,
    /// One for each source.
    pub fields: Vec<Field>,
}

impl Decoder {
    /// Gives one result for each record, up to the first that has to wait. An error says why the
    /// record does not pass.
    pub async fn decode(
        self: Arc<Self>,
        messages: Arc<[Message]>,
    ) -> Vec<Result<Decoded, Decision>> {
        if messages.is_empty() {
            return Vec::new();
        }
        off_thread(async move {
            let mut catalog = self.schemas.as_ref().map(Schemas::view);
            let mut results = Vec::with_capacity(messages.len());
            for message in messages.iter() {
                results.push(self.decode_one(message, catalog.as_mut()));
                if let Some(Err(Decision::Wait(_))) = results.last() {
                    break;
                }
                tokio::task::yield_now().await;
            }
            results
        })
        .await
    }

    fn decode_one(
        &self,
        message: &Message,
        catalog: Option<&mut Catalog<'_>>,
    ) -> Result<Decoded, Decision> {
        let headers = message.headers.iter().map(|(name, value)| (name.as_str(), &value[..]));
        let received =
            Received::parse(headers, unpad_payload(&message.value)).map_err(Decision::Reject)?;
        let parse = |text| Payload::parse(text, self.max_payload_bytes).map_err(Decision::Reject);
        let mut payload = parse(&received.payload)?;
        let plain = self.decrypt(&received.payload)?;
        let was_encrypted = plain != received.payload;
        if was_encrypted {
            payload = parse(&plain)?;
        }
        if let Some(catalog) = catalog {
            validate(catalog, &received, &payload, was_encrypted)
                .map_err(|why| self.unknown_schema.decide(why, Some(catalog)))?;
        }
        let fields =
            self.sources.iter().map(|source| field(source, message, &received, payload.text));
        let fields = fields.collect::<Result<_, _>>().map_err(Decision::Reject)?;
        Ok(Decoded { event_id: received.event_id.clone(), fields })
    }

    /// A key that is missing may be one that a rotation has yet to bring, so the record waits.
    fn decrypt<'a>(&self, payload: &'a [u8]) -> Result<Cow<'a, [u8]>, Decision> {
        let Some(keyring) = &self.keyring else { return Ok(payload.into()) };
        let (opened, kids) = (keyring.decrypt(payload), Keyring::kids_in(payload));
        let mut proven = self.proven_keys.lock().unwrap_or_else(PoisonError::into_inner);
        let are_proven = kids.is_subset(&proven);
        proven.extend(kids.into_iter().filter(|_| opened.is_ok()));
        opened.map(Cow::from).map_err(|fault| match fault.scope() {
            Scope::Row if are_proven => {
                Decision::Reject(Rejection::new(Reason::UnfitValue, fault.cause()))
            }
            _ => {
                let way_out = "to pass over a damaged record, run `outbox-relay reset-offsets`";
                let remedy = format!("{}; {way_out}", fault.remedy());
                Decision::Wait(Fault::new(Scope::Row, fault.cause(), remedy))
            }
        })
    }
}

fn validate(
    catalog: &mut Catalog<'_>,
    received: &Received<'_>,
    payload: &Payload<'_>,
    was_encrypted: bool,
) -> Result<(), Rejection> {
    let event_type = received.event_type.as_deref().unwrap_or_default();
    let (event_type, version) = type_and_version(event_type, received.schema_version.as_deref())?;
    catalog.validate(event_type, version, payload.instance(&Rules::default())).map_err(|why| {
        // The place can be a key inside what was encrypted, but the rule's is the schema's own.
        match why.detail().rsplit_once(" (at #").filter(|_| was_encrypted) {
            Some((_, rule)) => {
                Rejection::new(why.reason(), format!("the payload breaks a rule (at #{rule}"))
            }
            None if was_encrypted && why.detail().starts_with('/') => {
                Rejection::new(why.reason(), "the payload breaks its schema")
            }
            None => why,
        }
    })
}

fn field(
    source: &Source,
    message: &Message,
    received: &Received<'_>,
    payload: &str,
) -> Result<Field, Rejection> {
    let text = |text: &Option<String>| text.clone().map_or(Field::Null, Field::Text);
    Ok(match source {
        Source::Path(path) => match path.find(payload).map(RawValue::get) {
            None | Some("null") => Field::Null,
            Some(json) => serde_json::from_str(json).map_or(Field::Json(json.into()), Field::Text),
        },
        Source::EventId => text(&received.event_id),
        Source::EventType => text(&received.event_type),
        Source::AggregateId => text(&received.aggregate_id),
        Source::CorrelationId => text(&received.correlation_id),
        Source::Payload => Field::Json(payload.into()),
        Source::Key => {
            let key = message.key.clone().map(String::from_utf8).transpose();
            text(&key.map_err(|_| Rejection::new(Reason::UnfitValue, "the key is not UTF-8"))?)
        }
        Source::Topic => Field::Text(message.partition.topic.to_string()),
        Source::Partition => Field::Json(message.partition.number.to_string()),
        Source::Offset => Field::Json(message.offset.to_string()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inbox::Partition;

    fn decode(sources: &[&str], value: &[u8]) -> Result<Vec<Field>, Decision> {
        let decoder = Decoder {
            schemas: None,
            unknown_schema: UnknownSchema::default(),
            keyring: None,
            proven_keys: Mutex::default(),
            max_payload_bytes: 200,
            sources: sources.iter().map(|text| Source::parse(text).unwrap()).collect(),
        };
        let partition = Partition { topic: "t".into(), number: 3 };
        let message =
            Message { partition, offset: 7, key: None, headers: Vec::new(), value: value.into() };
        decoder.decode_one(&message, None).map(|decoded| decoded.fields)
    }

    #[test]
    fn fields_come_as_they_were_written() {
        let value = "\u{feff}{\"a\":[1, 12345678901234567890.10],\"s\":\"\\u00e9\",\"n\":null}  \0";
        let sources = ["$.a[1]", "s", "$.n", "$.s.deeper", "$.a", "{Offset}", "{key}"];
        let json = |text: &str| Field::Json(text.into());
        let expected = [
            json("12345678901234567890.10"),
            Field::Text("é".into()),
            Field::Null,
            Field::Null,
            json("[1, 12345678901234567890.10]"),
            json("7"),
            Field::Null,
        ];
        assert_eq!(decode(&sources, value.as_bytes()).unwrap(), expected);
    }

    #[test]
    fn what_is_no_json_within_the_limits_is_rejected() {
        let long = format!("\"{}\"", "x".repeat(200));
        let cases: [(&[u8], _); 4] = [
            (b"", Reason::InvalidJson),
            (b"\"\xff\"", Reason::InvalidJson),
            (&[b'['; 101], Reason::TooLarge),
            (long.as_bytes(), Reason::TooLarge),
        ];
        for (value, reason) in cases {
            let outcome = decode(&["{payload}"], value);
            assert!(matches!(outcome, Err(Decision::Reject(why)) if why.reason() == reason));
        }
    }
}

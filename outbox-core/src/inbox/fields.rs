//! Finds what each source gives for one record.

use std::{borrow::Cow, cell::OnceCell, ops::Range};

use serde::de::IgnoredAny;

use super::{Field, Message, Source, connect::Envelope};
use crate::{
    Reason, Rejection,
    format::{Received, framing},
    json_path::{JsonPath, Step},
    json_scan::{blanks_end, children, unquoted},
    model::unpad_payload,
};

type Children<'a> = Vec<(Option<Cow<'a, str>>, Range<usize>)>;

/// A valid JSON text. Its outermost level is read once for all paths.
pub(super) struct Document<'a> {
    pub text: &'a str,
    top: OnceCell<Children<'a>>,
}

enum Found<'a> {
    Absent,
    /// The path ends inside a null.
    InNull,
    Json(&'a str),
}

/// A record, opened.
pub(super) struct Parts<'a> {
    pub message: &'a Message,
    pub received: &'a Received<'a>,
    /// A tombstone has none.
    pub payload: Option<Document<'a>>,
    pub envelope: Option<&'a Envelope<'a>>,
}

impl<'a> Document<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, top: OnceCell::new() }
    }

    /// Whether the field itself is there, if only as a null.
    pub fn has(&self, path: &JsonPath) -> bool {
        !matches!(self.find(path), Ok(Found::Absent | Found::InNull))
    }

    fn field(&self, path: &JsonPath) -> Result<Field, Rejection> {
        Ok(match self.find(path)? {
            Found::Absent => Field::Absent,
            Found::InNull => Field::Null,
            Found::Json(json) => Field::of_json(json),
        })
    }

    fn find(&self, path: &JsonPath) -> Result<Found<'a>, Rejection> {
        let (text, mut inner) = (self.text, None::<Range<usize>>);
        for step in &path.steps {
            let level = match &inner {
                None => {
                    Cow::from(self.top.get_or_init(|| self.level(blanks_end(text.as_bytes(), 0))))
                }
                Some(span) if &text[span.clone()] == "null" => return Ok(Found::InNull),
                Some(span) => self.level(span.start).into(),
            };
            let mut matches = level.iter().enumerate().filter(|(index, (name, _))| match step {
                Step::Name(wanted) => name.as_deref() == Some(wanted),
                step => name.is_none() && *step == Step::Index(*index),
            });
            let Some((_, (_, span))) = matches.next() else { return Ok(Found::Absent) };
            if matches.any(|(_, (_, other))| text[other.clone()] != text[span.clone()]) {
                return Err(unfit(format!("{path} is there twice, with different values")));
            }
            inner = Some(span.clone());
        }
        Ok(inner.map_or(Found::Absent, |span| Found::Json(&text[span])))
    }

    fn level(&self, start: usize) -> Children<'a> {
        let text = self.text;
        let named =
            |(name, value): (Option<Range<usize>>, _)| (name.map(|it| unquoted(&text[it])), value);
        children(text.as_bytes(), start).map(named).collect()
    }
}

impl Parts<'_> {
    pub fn field(&self, source: &Source) -> Result<Field, Rejection> {
        let (message, received) = (self.message, self.received);
        let text = |text: &Option<String>| text.clone().map_or(Field::Absent, Field::Text);
        Ok(match (source, &self.payload) {
            (Source::Path(_) | Source::Payload, None) => Field::Absent,
            (Source::Path(path), Some(payload)) => {
                refuse_base64(payload.field(path)?, path, self.envelope)?
            }
            (Source::Payload, Some(payload)) => Field::Json(payload.text.into()),
            (Source::EventId, _) => text(&received.event_id),
            (Source::EventType, _) => text(&received.event_type),
            (Source::AggregateId, _) => text(&received.aggregate_id),
            (Source::CorrelationId, _) => text(&received.correlation_id),
            (Source::Key, _) => match message.key.as_deref().and_then(Envelope::of) {
                Some(envelope) => Field::of_json(envelope.payload.get()),
                None => as_text(message.key.as_deref(), "the key")?,
            },
            (Source::KeyPath(path), _) => self.in_key(path)?,
            (Source::Header(name), _) => {
                as_text(message.header(name), &format!("the header {name}"))?
            }
            (Source::Topic, _) => Field::Text(message.partition.topic.to_string()),
            (Source::Partition, _) => Field::Json(message.partition.number.to_string()),
            (Source::Offset, _) => Field::Json(message.offset.to_string()),
        })
    }

    fn in_key(&self, path: &JsonPath) -> Result<Field, Rejection> {
        let Some(key) = &self.message.key else { return Ok(Field::Absent) };
        let key = unpad_payload(framing::split(key).1);
        let json =
            str::from_utf8(key).ok().filter(|it| serde_json::from_str::<IgnoredAny>(it).is_ok());
        let json =
            json.ok_or_else(|| unfit(format!("the key is not JSON, so it has no {path}")))?;
        let envelope = Envelope::of(key).filter(|_| !Envelope::is_entered_by(path));
        let json = envelope.as_ref().map_or(json, |envelope| envelope.payload.get());
        refuse_base64(Document::new(json).field(path)?, path, envelope.as_ref())
    }
}

fn refuse_base64(
    field: Field,
    path: &JsonPath,
    envelope: Option<&Envelope<'_>>,
) -> Result<Field, Rejection> {
    if matches!(field, Field::Text(_)) && envelope.is_some_and(|it| it.has_decimal_at(path)) {
        return Err(unfit(format!(
            "{path} is a Kafka Connect decimal in Base64; its converter needs decimal.format=NUMERIC"
        )));
    }
    Ok(field)
}

fn as_text(bytes: Option<&[u8]>, what: &str) -> Result<Field, Rejection> {
    let text =
        bytes.map(str::from_utf8).transpose().map_err(|_| unfit(format!("{what} is not UTF-8")))?;
    Ok(text.map_or(Field::Absent, |text| Field::Text(text.into())))
}

fn unfit(detail: String) -> Rejection {
    Rejection::new(Reason::UnfitValue, detail)
}

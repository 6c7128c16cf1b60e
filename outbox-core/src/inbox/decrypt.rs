//! Decrypts the fields that the user has named, and no others: anyone can paste ciphertext into a note.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    ops::Range,
    sync::{Mutex, PoisonError},
};

use super::Source;
use crate::{
    Decision, Fault, Keyring, Reason, Rejection, Scope,
    json_path::{JsonPath, Step},
    json_scan::{blanks_end, children, unquoted},
    protect::is_same_name,
};

/// A path in a message comes from a payload, so it is cut.
const MAX_PATH_CHARACTERS: usize = 200;

/// One inbox's keys, and what it may open with them.
#[derive(Default)]
pub struct Decryption {
    keyring: Keyring,
    /// `None` if the user has not said.
    paths: Option<Vec<JsonPath>>,
    /// The keys that have opened a field. Any other may be the wrong file under the right name.
    proven_keys: Mutex<BTreeSet<String>>,
}

impl Decryption {
    /// With `None` for the paths, a record waits if it has ciphertext to store.
    pub fn new(keyring: Keyring, mut paths: Option<Vec<JsonPath>>) -> Self {
        // An encrypted object is opened before any field in it.
        paths.iter_mut().for_each(|paths| paths.sort_by_key(|path| path.steps.len()));
        Self { keyring, paths, proven_keys: Mutex::default() }
    }

    pub(super) fn apply<'a>(&self, json: &'a str) -> Result<Cow<'a, str>, Decision> {
        let mut json = Cow::from(json);
        for path in self.paths.iter().flatten() {
            let (mut plain, mut copied) = (String::new(), 0);
            for span in spans(&json, &path.steps) {
                if let Some(field) = self.open(&json[span.clone()], path)? {
                    plain.extend([&json[copied..span.start], &field]);
                    copied = span.end;
                }
            }
            if copied > 0 {
                json = (plain + &json[copied..]).into();
            }
        }
        Ok(json)
    }

    /// Waits if the user has named no paths, and one of these sources has ciphertext of our own.
    pub(super) fn require_choice<'s>(
        &self,
        json: &str,
        sources: impl Iterator<Item = &'s Source>,
    ) -> Result<(), Decision> {
        let own = if self.paths.is_none() {
            self.keyring.own_fields(json.as_bytes())
        } else {
            Vec::new()
        };
        if own.is_empty() {
            return Ok(());
        }
        // A mapped field can also lie inside an object that is encrypted.
        let mut stored = sources.flat_map(|source| match source {
            Source::Payload => vec![(0..json.len(), true)],
            Source::Path(JsonPath { steps, .. }) => (1..=steps.len())
                .flat_map(|n| {
                    spans(json, &steps[..n]).into_iter().map(move |it| (it, n == steps.len()))
                })
                .collect(),
            _ => Vec::new(),
        });
        let found = stored.find_map(|(span, is_whole)| {
            own.iter().find(|field| **field == span || is_whole && span.contains(&field.start))
        });
        let Some(field) = found else { return Ok(()) };
        let path = path_to(json, field.start);
        Err(Decision::Wait(Fault::new(
            Scope::Row,
            format!(
                "{path} is encrypted with one of this relay's keys, and the inbox has no `decrypt`"
            ),
            format!(
                "set decrypt = [\"{path}\"] to store the plain value, or decrypt = [] to store the ciphertext"
            ),
        )))
    }

    /// A key that is missing may be one that a rotation has yet to bring, so the record waits.
    fn open(&self, json: &str, path: &JsonPath) -> Result<Option<String>, Decision> {
        let Some((kid, opened)) = self.keyring.open_field(json.as_bytes()) else { return Ok(None) };
        let mut proven = self.proven_keys.lock().unwrap_or_else(PoisonError::into_inner);
        match opened.map_err(|fault| fault.context(path)) {
            Ok(field) => {
                proven.insert(kid);
                Ok(Some(field))
            }
            Err(fault) if fault.scope() == Scope::Row && proven.contains(&kid) => {
                Err(Decision::Reject(Rejection::new(Reason::UnfitValue, fault.cause())))
            }
            Err(fault) => {
                let way_out = "to pass over a damaged record, run `outbox-relay reset-offsets`";
                let remedy = format!("{}; {way_out}", fault.remedy());
                Err(Decision::Wait(Fault::new(Scope::Row, fault.cause(), remedy)))
            }
        }
    }
}

/// Where a path's values stand, in order. Names match in any letter case, as they do in `protect`.
fn spans(json: &str, steps: &[Step]) -> Vec<Range<usize>> {
    let bytes = json.as_bytes();
    let whole = Vec::from_iter(std::iter::once(blanks_end(bytes, 0)..bytes.len()));
    steps.iter().fold(whole, |outer, step| {
        let inner = outer.iter().flat_map(|span| children(bytes, span.start).enumerate());
        let wanted = inner.filter(|(index, (name, _))| match (step, name) {
            (Step::Name(wanted), Some(name)) => {
                is_same_name(wanted, &unquoted(&json[name.clone()]))
            }
            (Step::Index(wanted), None) => wanted == index,
            (step, name) => *step == if name.is_some() { Step::AnyName } else { Step::AnyIndex },
        });
        wanted.map(|(_, (_, value))| value).collect()
    })
}

fn path_to(json: &str, offset: usize) -> String {
    let (mut path, mut start) = (String::from("$"), blanks_end(json.as_bytes(), 0));
    while let Some((name, value)) =
        children(json.as_bytes(), start).find(|(_, it)| it.contains(&offset))
    {
        path += &match name.map(|name| unquoted(&json[name])) {
            Some(name) if name.chars().all(|c| c.is_alphanumeric() || c == '_') => {
                format!(".{name}")
            }
            Some(name) => format!("['{name}']"),
            None => "[*]".into(),
        };
        start = value.start;
    }
    path.chars().filter(|c| !c.is_control()).take(MAX_PATH_CHARACTERS).collect()
}

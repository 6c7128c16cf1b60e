//! Keeps chosen fields of a payload from those who read the topic.

mod jwe;
mod keyring;
mod known;
mod rewrite;
mod rule;
mod scan;
#[cfg(test)]
mod tests;

pub use jwe::without_ciphertext;
pub use keyring::Keyring;
pub(crate) use rule::Effect;
pub use rule::Protect;
use rule::Rule;
use serde_json::Value;

use crate::{
    Fault, Scope,
    json_path::{JsonPath, Step},
};

const MAX_RULES: usize = 1_000;
/// They are in the headers of every record.
const ALWAYS_VISIBLE: [&str; 3] = ["eventId", "eventType", "schemaVersion"];

/// The rules of one outbox.
#[derive(Default)]
pub struct Protection {
    rules: Vec<Rule>,
}

/// The rules of one event type.
#[derive(Default)]
pub(crate) struct Rules<'a>(Vec<&'a Rule>);

/// A payload after its rules.
pub(crate) struct Protected {
    pub payload: Vec<u8>,
    /// Whether each path led to its field, an empty array or a null.
    pub found_all: bool,
    /// Whether a path led through a key twice. Validation has seen only the last copy.
    pub has_repeats: bool,
}

impl Protection {
    /// Checks the paths and finds the keys.
    pub fn new(rules: &[Protect], keys: &Keyring) -> Result<Self, Fault> {
        if rules.len() > MAX_RULES {
            let cause = format!("there are more than {MAX_RULES} paths to protect");
            return Err(Fault::new(Scope::Configuration, cause, "use * for similar fields"));
        }
        rule::check_key_use(rules)?;
        let rules =
            rules.iter().map(|rule| Rule::new(rule, keys)).collect::<Result<Vec<_>, _>>()?;
        for (rule, name) in rules.iter().flat_map(|rule| ALWAYS_VISIBLE.map(|name| (rule, name))) {
            if Rules(vec![rule]).protected_depth(&[name]).is_some() {
                let cause = format!("{} covers {name}, which is also a header", rule.path);
                return Err(Fault::new(
                    Scope::Configuration,
                    cause,
                    "protect only business fields",
                ));
            }
        }
        Ok(Self { rules })
    }

    /// Whether no field is protected.
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// Fails for a path that no schema of its event types has. Each comes with its `Type.version`.
    pub(crate) fn check_against(&self, schemas: &[(&str, &Value)]) -> Result<(), Fault> {
        for rule in &self.rules {
            let is_known = |event_type: Option<&String>| {
                let is_of_type = |name: &str| {
                    let rest = |wanted: &String| {
                        Some(
                            name.to_lowercase()
                                .strip_prefix(&wanted.to_lowercase())?
                                .starts_with('.'),
                        )
                    };
                    event_type.is_none_or(|wanted| rest(wanted) == Some(true))
                };
                let mut of_type = schemas.iter().filter(|(name, _)| is_of_type(name));
                of_type.any(|(_, schema)| known::has_path(schema, &rule.path.steps))
            };
            if let Some(event_type) = rule.event_types.iter().find(|name| !is_known(Some(name))) {
                return Err(unknown_path(&rule.path, Some(event_type)));
            } else if !is_known(None) {
                return Err(unknown_path(&rule.path, None));
            }
        }
        Ok(())
    }

    pub(crate) fn named_event_types(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().flat_map(|rule| &rule.event_types).map(String::as_str)
    }

    pub(crate) fn of_type(&self, event_type: &str) -> Rules<'_> {
        self.of_types(&[event_type])
    }

    pub(crate) fn of_types(&self, event_types: &[&str]) -> Rules<'_> {
        let applies = |rule: &&Rule| event_types.iter().any(|name| rule.applies_to(name));
        Rules(self.rules.iter().filter(applies).collect())
    }

    pub(crate) fn of_any_type(&self) -> Rules<'_> {
        Rules(self.rules.iter().collect())
    }
}

impl Rules<'_> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each rule's path, and what becomes of the field there.
    pub fn effects(&self) -> impl Iterator<Item = (&JsonPath, Effect)> {
        self.0.iter().map(|rule| (&rule.path, rule.effect()))
    }

    /// The text must be JSON that is within the limit on nesting.
    pub fn apply(&self, json: &[u8]) -> Result<Protected, Fault> {
        rewrite::rewrite(&self.0, json)
    }

    /// The paths that none of these schemas has.
    pub fn unknown_to(&self, event_type: &str, schemas: &[&Value]) -> Vec<Fault> {
        let is_known = |rule: &Rule| schemas.iter().any(|it| known::has_path(it, &rule.path.steps));
        let unknown = self.0.iter().filter(|rule| !is_known(rule));
        unknown.map(|rule| unknown_path(&rule.path, Some(event_type))).collect()
    }

    pub fn covers(&self, path: &JsonPath) -> bool {
        let names = path.steps.iter().filter_map(|step| match step {
            Step::Name(name) => Some(name.as_str()),
            _ => None,
        });
        self.protected_depth(&Vec::from_iter(names)).is_some()
    }

    /// How many of these names and indexes lead to a protected field, if it is on their way.
    /// It errs towards yes.
    pub fn protected_depth(&self, place: &[&str]) -> Option<usize> {
        self.0.iter().filter_map(|rule| depth_of(&rule.path.steps, place)).min()
    }
}

fn depth_of(steps: &[Step], place: &[&str]) -> Option<usize> {
    let mut depth = 0;
    for step in steps {
        let is_index = |at: usize| place.get(at).is_some_and(|it| it.parse::<usize>().is_ok());
        match step {
            Step::Index(_) | Step::AnyIndex => depth += usize::from(is_index(depth)),
            Step::AnyName => depth += place.get(depth).map(|_| 1)?,
            Step::Name(name) => {
                let is_it =
                    |at: usize| place.get(at).is_some_and(|it| rule::is_same_name(it, name));
                while is_index(depth) && !is_it(depth) {
                    depth += 1;
                }
                depth += is_it(depth).then_some(1)?;
            }
        }
    }
    // A path of indexes alone says nothing about a field that has a name.
    (depth > 0).then_some(depth)
}

fn unknown_path(path: &JsonPath, event_type: Option<&str>) -> Fault {
    let whose = event_type.map(|name| format!(" of {name}")).unwrap_or_default();
    Fault::new(
        Scope::Configuration,
        format!("no schema{whose} has the field {path}, which is to be protected"),
        "correct the path or its event_types, or add the field to the schema's properties",
    )
}

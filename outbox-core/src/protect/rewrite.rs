//! Copies a JSON text byte for byte, but for the fields that rules name.
//!
//! It works on the text, so a key that is repeated is protected each time.

use std::{borrow::Cow, collections::HashSet, ops::Range};

use super::{
    Protected,
    rule::{Rule, is_same_name},
};
use crate::{Fault, json_path::Step, json_scan as scan};

/// A rule, and the steps of its path that are still to go.
type Lead<'a> = (&'a Rule, &'a [Step]);

struct Rewriter<'a> {
    json: &'a [u8],
    out: Vec<u8>,
    found_all: bool,
    has_repeats: bool,
    originals: Vec<Range<usize>>,
}

pub(super) fn rewrite(rules: &[&Rule], json: &[u8]) -> Result<Protected, Fault> {
    let mut rewriter = Rewriter {
        json,
        out: Vec::with_capacity(json.len()),
        found_all: true,
        has_repeats: false,
        originals: Vec::new(),
    };
    let whole = scan::blanks_end(json, 0)..json.trim_ascii_end().len();
    rewriter.copy(0..whole.start);
    let leads = rules.iter().map(|rule| (*rule, &rule.path.steps[..])).collect();
    if !rewriter.value(whole.clone(), leads)? {
        rewriter.out.extend_from_slice(b"null");
    }
    rewriter.copy(whole.end..json.len());
    let Rewriter { out: payload, found_all, has_repeats, originals, .. } = rewriter;
    Ok(Protected { payload, found_all, has_repeats, originals })
}

impl Rewriter<'_> {
    /// Gives false, and writes nothing, if the value is to be removed.
    fn value(&mut self, span: Range<usize>, mut leads: Vec<Lead<'_>>) -> Result<bool, Fault> {
        let first = self.json[span.start];
        if first != b'[' {
            leads = self.as_array_of_one(leads, first);
        }
        let (ended, leads): (Vec<_>, Vec<_>) =
            leads.into_iter().partition(|(_, rest)| rest.is_empty());
        if !ended.is_empty() || first == b'n' && !leads.is_empty() {
            self.originals.push(span.clone());
        }
        if ended.iter().any(|(rule, _)| rule.removes()) {
            return Ok(false);
        }
        let start = self.out.len();
        if leads.is_empty() || !matches!(first, b'[' | b'{') {
            self.found_all &= leads.is_empty() || first == b'n';
            self.copy(span);
        } else {
            self.container(span, &leads)?;
        }
        for (rule, _) in ended {
            let replacement = rule.replacement(&self.out[start..])?;
            self.out.splice(start.., replacement);
        }
        Ok(true)
    }

    /// Writers often put a lone value where there could be several.
    fn as_array_of_one<'r>(&mut self, leads: Vec<Lead<'r>>, first: u8) -> Vec<Lead<'r>> {
        let mut more = Vec::with_capacity(leads.len());
        for (rule, mut rest) in leads {
            while let [step @ (Step::AnyIndex | Step::Index(0)), after @ ..] = rest {
                // In JSONPath, [*] of an object is each of its members.
                if *step == Step::AnyIndex && first == b'{' && !after.is_empty() {
                    more.push((rule, rest));
                }
                rest = after;
            }
            more.push((rule, rest));
        }
        more.dedup_by(|a, b| std::ptr::eq(a.0, b.0) && a.1.len() == b.1.len());
        more
    }

    fn container(&mut self, span: Range<usize>, leads: &[Lead<'_>]) -> Result<(), Fault> {
        let (json, is_object) = (self.json, self.json[span.start] == b'{');
        let (mut is_followed, mut names) = (vec![false; leads.len()], HashSet::new());
        let (mut at, mut index, mut has_written) = (span.start + 1, 0, false);
        self.copy(span.start..at);
        while scan::blanks_end(json, at) < span.end - 1 {
            let mut start = scan::blanks_end(json, at);
            let name = is_object.then(|| {
                let quoted = &json[start..scan::string_end(json, start)];
                start = scan::blanks_end(json, scan::blanks_end(json, start + quoted.len()) + 1);
                name_of(quoted)
            });
            let value = start..scan::value_end(json, start);
            let end = scan::blanks_end(json, value.end);
            let inner =
                leads.iter().zip(&mut is_followed).filter_map(|((rule, rest), is_followed)| {
                    let rest = follow(rest, name.as_deref(), index)?;
                    *is_followed = true;
                    Some((*rule, rest))
                });
            let (inner, before) = (Vec::from_iter(inner), self.out.len());
            if let Some(name) = name.filter(|_| !inner.is_empty()) {
                self.has_repeats |= !names.insert(name);
            }
            self.out.extend(has_written.then_some(b','));
            self.copy(at..start);
            if self.value(value.clone(), inner)? {
                self.copy(value.end..end);
                has_written = true;
            } else {
                self.out.truncate(before);
            }
            (at, index) = ((end + 1).min(span.end - 1), index + 1);
        }
        self.copy(at..span.end);
        self.found_all &= (index == 0 && !is_object) || !is_followed.contains(&false);
        Ok(())
    }

    fn copy(&mut self, span: Range<usize>) {
        self.out.extend_from_slice(&self.json[span]);
    }
}

/// What is left of a path inside an object's member, or else an array's element.
fn follow<'s>(steps: &'s [Step], name: Option<&str>, index: usize) -> Option<&'s [Step]> {
    let (step, rest) = steps.split_first()?;
    match (step, name) {
        (Step::Name(wanted), Some(name)) => is_same_name(wanted, name).then_some(rest),
        (Step::Name(_), None) => Some(steps),
        (Step::AnyName | Step::AnyIndex, _) => Some(rest),
        (Step::Index(wanted), name) => (name.is_none() && *wanted == index).then_some(rest),
    }
}

fn name_of(quoted: &[u8]) -> Cow<'_, str> {
    let plain = serde_json::from_slice::<&str>(quoted).map(Cow::from);
    plain.or_else(|_| serde_json::from_slice::<String>(quoted).map(Cow::from)).unwrap_or_default()
}

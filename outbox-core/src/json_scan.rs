//! Finds where the parts of a JSON text end, so that the rest can be copied byte for byte.

use std::{borrow::Cow, ops::Range};

/// Just past the closing quote of the string that opens at `start`.
pub(crate) fn string_end(text: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(byte) = text.get(at) {
        match byte {
            b'"' => return at + 1,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
    text.len()
}

/// Just past the value that begins at `start`.
pub(crate) fn value_end(text: &[u8], start: usize) -> usize {
    let (mut at, mut depth) = (start, 0_usize);
    while let Some(byte) = text.get(at) {
        match byte {
            b'"' => at = string_end(text, at) - 1,
            b'[' | b'{' => depth += 1,
            b']' | b'}' if depth > 0 => depth -= 1,
            b']' | b'}' | b',' | b' ' | b'\t' | b'\r' | b'\n' if depth == 0 => break,
            _ => {}
        }
        at += 1;
    }
    at
}

pub(crate) fn blanks_end(text: &[u8], start: usize) -> usize {
    text.len() - text[start..].trim_ascii_start().len()
}

/// Every string that is a value and not a name, with its quotes.
pub(crate) fn string_values(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    let strings = std::iter::from_fn(move || {
        let start = at + text[at..].iter().position(|byte| *byte == b'"')?;
        at = string_end(text, start);
        Some(start..at)
    });
    strings.filter(|string| text.get(blanks_end(text, string.end)) != Some(&b':'))
}

/// The members of the object, or the elements of the array, that begins at `start` of a valid text:
/// where each name stands, with its quotes, and where its value does.
pub(crate) fn children(
    text: &[u8],
    start: usize,
) -> impl Iterator<Item = (Option<Range<usize>>, Range<usize>)> {
    let (opening, mut at) = (text.get(start).copied(), start);
    std::iter::from_fn(move || {
        if !matches!(opening, Some(b'{' | b'[')) || (at > start && text.get(at) != Some(&b',')) {
            return None;
        }
        at = blanks_end(text, at + 1);
        if matches!(text.get(at), None | Some(b'}' | b']')) {
            return None;
        }
        let name = (opening == Some(b'{')).then(|| at..string_end(text, at));
        if let Some(name) = &name {
            at = blanks_end(text, blanks_end(text, name.end) + 1);
        }
        let value = at..value_end(text, at);
        at = blanks_end(text, value.end);
        Some((name, value))
    })
}

/// A string of a valid text, without its quotes and escapes.
pub(crate) fn unquoted(string: &str) -> Cow<'_, str> {
    match string.contains('\\') {
        true => serde_json::from_str::<String>(string).unwrap_or_default().into(),
        false => string[1..string.len() - 1].into(),
    }
}

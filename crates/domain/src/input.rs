//! Reading callers' JSON, with errors that name the field and never quote a value, which could be a secret.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub const MAX_BODY_BYTES: usize = 1 << 20;
pub const MAX_JSON_DEPTH: usize = 64;
/// About 2 MiB once parsed. Checking and storing a config holds several copies of it.
const MAX_BODY_VALUES: usize = 20_000;
/// A parsed JSON object takes as much memory as this many other values.
const VALUES_PER_OBJECT: usize = 8;

/// One fault in a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Issue {
    /// Keys and list indexes, joined with dots. Absent when the whole body is at fault.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    pub message: String,
}

impl Issue {
    pub fn new(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { path: path.into(), message: message.into() }
    }
}

/// Input that does not fit its schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invalid(pub Vec<Issue>);

impl Invalid {
    pub fn at(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self(vec![Issue::new(path, message)])
    }

    /// Places every issue under the field that held the checked value.
    pub fn under(mut self, parent: &str) -> Self {
        for issue in &mut self.0 {
            issue.path = join_path(parent, &issue.path);
        }
        self
    }
}

impl std::fmt::Display for Invalid {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Some((first, others)) = self.0.split_first() else { return out.write_str("invalid input") };
        let subject = if first.path.is_empty() { "the body" } else { &first.path };
        write!(out, "{subject}: {}", first.message)?;
        if others.is_empty() { Ok(()) } else { write!(out, " (and {} more)", others.len()) }
    }
}

impl std::error::Error for Invalid {}

pub fn join_path(parent: &str, child: &str) -> String {
    let dot = if parent.is_empty() || child.is_empty() { "" } else { "." };
    format!("{parent}{dot}{child}")
}

/// Without what a copy from a terminal, an editor or a web page leaves around a value.
pub fn trim(pasted: &str) -> &str {
    pasted.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'))
}

/// Reads a request body, which is always a JSON object.
pub fn parse_body<T: DeserializeOwned>(body: &[u8]) -> Result<T, Invalid> {
    let mut reader = serde_json::Deserializer::from_str(object_text(body)?);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| explain(&error))?;
    reader.end().map_err(|error| Invalid::at("", format!("is not valid JSON: {error}")))?;
    Ok(value)
}

fn object_text(body: &[u8]) -> Result<&str, Invalid> {
    let text = std::str::from_utf8(body).map_err(|_| Invalid::at("", "is not UTF-8 text; save it as UTF-8"))?;
    let text = text.trim_start_matches('\u{feff}');
    if !text.trim_start().starts_with('{') {
        return Err(Invalid::at("", "must be a JSON object"));
    }
    let size = JsonSize::of(text);
    // serde's own depth limit does not reach the values that are kept as raw text.
    if size.depth > MAX_JSON_DEPTH {
        return Err(Invalid::at("", format!("is nested more than {MAX_JSON_DEPTH} levels deep")));
    }
    if size.values > MAX_BODY_VALUES && size.values - unparsed_values(text) > MAX_BODY_VALUES {
        return Err(too_many_values(MAX_BODY_VALUES));
    }
    Ok(text)
}

/// A job's `spec` and an apply's `objects` stay text, so their values take no more memory than their bytes.
fn unparsed_values(body: &str) -> usize {
    #[derive(Deserialize)]
    struct Unparsed<'a> {
        #[serde(borrow)]
        spec: Option<&'a RawValue>,
        objects: Option<&'a RawValue>,
    }
    match serde_json::from_str(body) {
        Ok(Unparsed { spec, objects }) => {
            spec.into_iter().chain(objects).map(|raw| JsonSize::of(raw.get()).values).sum()
        }
        Err(_) => 0,
    }
}

pub fn too_many_values(limit: usize) -> Invalid {
    let message = format!("is too large: the limit is {limit} values, where an object counts as {VALUES_PER_OBJECT}");
    Invalid::at("", message)
}

/// What a JSON text would need once parsed, found without parsing it.
pub struct JsonSize {
    pub depth: usize,
    /// Each takes up to 100 bytes of memory on a 64-bit machine, and about 55 in wasm.
    pub values: usize,
}

impl JsonSize {
    pub fn of(json: &str) -> Self {
        let mut size = Self { depth: 0, values: 1 };
        let (mut depth, mut in_string, mut escaped, mut is_first) = (0_usize, false, false, false);
        for byte in json.bytes().filter(|byte| !byte.is_ascii_whitespace()) {
            size.values += usize::from(std::mem::take(&mut is_first) && !matches!(byte, b'}' | b']'));
            match byte {
                _ if escaped => escaped = false,
                b'\\' => escaped = in_string,
                b'"' => in_string = !in_string,
                _ if in_string => {}
                b',' => size.values += 1,
                b'{' | b'[' => {
                    (depth, is_first) = (depth + 1, true);
                    size.depth = size.depth.max(depth);
                    size.values += if byte == b'{' { VALUES_PER_OBJECT - 1 } else { 0 };
                }
                b'}' | b']' => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        size
    }
}

/// A number as people write one: `+1.5`, `.5`, `5.`, `08`, `1e3`.
pub fn finite_number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// Turns serde's error into one for callers.
fn explain(error: &serde_path_to_error::Error<serde_json::Error>) -> Invalid {
    use serde_path_to_error::Segment;
    let path = error.path().iter().fold(String::new(), |path, segment| match segment {
        Segment::Seq { index } => join_path(&path, &index.to_string()),
        Segment::Map { key } => join_path(&path, key),
        Segment::Enum { .. } | Segment::Unknown => path,
    });
    let text = error.inner().to_string();
    if !error.inner().is_data() {
        return Invalid::at(path, format!("is not valid JSON: {text}"));
    }
    let text = text.rsplit_once(" at line ").map_or(text.as_str(), |(message, _)| message);
    if let Some(field) = text.strip_prefix("missing field ") {
        return Invalid::at(join_path(&path, field.trim_matches('`')), "is required");
    }
    let expected = text.rsplit_once(", expected ").map(|(_, expected)| in_plain_words(expected));
    let message = match expected {
        Some(known) if text.starts_with("unknown field") => format!("is not a known field; expected {known}"),
        Some(number) if text.starts_with("invalid type: string") && number.starts_with("a whole number") => {
            format!("must be {number}, without quotes")
        }
        Some(expected) => format!("must be {expected}"),
        None => text.to_owned(),
    };
    Invalid::at(path, message)
}

fn in_plain_words(expected: &str) -> &str {
    match expected {
        "u8" => "a whole number from 0 to 255",
        "u16" => "a whole number from 0 to 65535",
        "u32" => "a whole number from 0 to 4294967295",
        "u64" | "usize" => "a whole number that is not negative",
        "i32" | "i64" => "a whole number",
        "f64" => "a number",
        "a sequence" => "a list",
        "a boolean" => "true or false",
        other if other == "a map" || other.starts_with("struct ") => "an object",
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Sample {
        ports: Vec<u16>,
    }

    fn fault(body: &str) -> String {
        parse_body::<Sample>(body.as_bytes()).unwrap_err().to_string()
    }

    #[test]
    fn a_bom_and_crlf_read_as_clean() {
        assert_eq!(parse_body("\u{feff}{\r\n\"ports\": [1]\r\n}\r\n".as_bytes()), Ok(Sample { ports: vec![1] }));
    }

    #[test]
    fn faults_name_the_field_and_not_its_value() {
        assert_eq!(
            fault(r#"{"ports":[1,"hunter2"]}"#),
            "ports.1: must be a whole number from 0 to 65535, without quotes"
        );
        assert_eq!(fault("{}"), "ports: is required");
        assert_eq!(fault(r#"{"port":1}"#), "port: is not a known field; expected `ports`");
        assert_eq!(fault("[[1]]"), "the body: must be a JSON object");
        assert!(fault(r#"{"ports":[1]} x"#).starts_with("the body: is not valid JSON"));
    }

    #[test]
    fn depth_counts_brackets_outside_strings_only() {
        assert_eq!(JsonSize::of(r#"{"a":["[[\"[[\\"]}"#).depth, 2);
        assert_eq!(JsonSize::of(r#"{"a":["\\",[]]}"#).depth, 3);
    }

    #[test]
    fn an_object_counts_as_eight_values() {
        for (json, values) in [("1", 1), ("[ ]", 1), ("{}", 8), (r#"[1,"{,"]"#, 3), (r#"{"a":{"b":[]},"c":2}"#, 18)] {
            assert_eq!(JsonSize::of(json).values, values, "{json}");
        }
    }

    #[test]
    fn values_are_limited_except_in_the_fields_that_stay_text() {
        let parse = |field: &str, count: usize| {
            parse_body::<serde::de::IgnoredAny>(format!(r#"{{"{field}":{:?}}}"#, vec![0; count]).as_bytes())
        };
        assert!(parse("config", MAX_BODY_VALUES - 9).is_ok());
        assert_eq!(parse("config", MAX_BODY_VALUES - 8), Err(too_many_values(MAX_BODY_VALUES)));
        assert!(parse("spec", 300_000).is_ok() && parse("objects", 300_000).is_ok());
    }
}

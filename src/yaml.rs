//! Reading YAML as kubectl does. The text may hold credentials, so no error quotes it.

use serde_json::Value;
use serde_saphyr::{Error, Spanned};

use crate::input::{MAX_BODY_BYTES, MAX_JSON_DEPTH};

/// The budgets count what aliases expand to. A node costs about 100 bytes of memory, and a small map 600 more.
const MAX_NODES: usize = 100_000;
const MAX_TEXT_BYTES: usize = 4 * MAX_BODY_BYTES;

#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    /// Where its content starts, counted from 1.
    pub line: u64,
    pub value: Value,
}

/// Reads as the end of a sentence about the field that held the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{fault}{}", position.map(|(line, column)| format!(" (line {line}, column {column})")).unwrap_or_default())]
pub struct YamlError {
    pub fault: &'static str,
    /// The line and the column, counted from 1.
    pub position: Option<(u64, u64)>,
}

/// The documents of a YAML or JSON text, without the empty ones.
pub fn documents(text: &str) -> Result<Vec<Document>, YamlError> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_JSON_DEPTH,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_recorded_anchor_events: 2 * MAX_NODES,
            max_recorded_anchor_bytes: MAX_TEXT_BYTES,
            max_total_scalar_bytes: MAX_TEXT_BYTES,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_NODES },
        legacy_octal_numbers: true,
        with_snippet: false,
    };
    let text = text.trim_start_matches('\u{feff}');
    let read: Vec<Spanned<Value>> =
        serde_saphyr::from_multiple_with_options(text, options).map_err(|error| explain(&error, text))?;
    let read = read.into_iter().filter(|document| !document.value.is_null());
    Ok(read.map(|document| Document { line: document.referenced.line(), value: document.value }).collect())
}

fn explain(error: &Error, text: &str) -> YamlError {
    let position = error.location().map(|at| (at.line(), at.column()));
    let line = position.and_then(|(line, _)| text.lines().nth(usize::try_from(line).ok()?.checked_sub(1)?));
    let indent = line.unwrap_or_default().chars().take_while(|c| c.is_whitespace());
    let fault = match error.original_error() {
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => "is too large or too deeply nested, its aliases counted in",
        Error::DuplicateMappingKey { .. } => "has a key twice in one mapping; separate documents need a line of ---",
        Error::UnknownAnchor { .. } => "has an alias without its anchor; text that starts with * needs quotes",
        Error::NonFiniteFloat { .. } => "has a number that JSON cannot hold; put it in quotes",
        _ if text.contains('\0') => "holds NUL characters, as UTF-16 does; save it as UTF-8",
        _ if indent.clone().any(|c| c == '\t') => "is indented with a tab, where YAML needs spaces",
        _ if indent.clone().any(|c| c != ' ') => "is indented with no-break spaces, where YAML needs plain ones",
        _ => "is not valid YAML; check the indentation, quotes and brackets",
    };
    YamlError { fault, position }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn one(text: &str) -> Value {
        documents(text).unwrap().remove(0).value
    }

    #[test]
    fn documents_come_with_their_lines_whatever_the_line_ends() {
        let text = "# about\n---\na: 1\n---\n# nothing\n---\n\nb: |\n  x\n  y\n---\n";
        let expected =
            [Document { line: 3, value: json!({"a": 1}) }, Document { line: 8, value: json!({"b": "x\ny\n"}) }];
        assert_eq!(documents(text).unwrap(), expected);
        assert_eq!(documents(&format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap(), expected);
        assert_eq!(documents(" \n").unwrap(), []);
    }

    #[test]
    fn scalars_read_as_in_kubectl() {
        let text = "{mode: 0644, quoted: '0644', flag: yes, word: 'yes', cpu: 0.5, size: 1Gi, day: 2026-01-02, 80: ~}";
        let expected = json!({
            "mode": 420, "quoted": "0644", "flag": true, "word": "yes", "cpu": 0.5, "size": "1Gi",
            "day": "2026-01-02", "80": null,
        });
        assert_eq!(one(text), expected);
    }

    #[test]
    fn json_and_merge_keys_are_read() {
        assert_eq!(one("{\n\t\"a\": [1, \"\\u00e9\\/\"]\n}"), json!({"a": [1, "é/"]}));
        assert_eq!(one("a: &a {p: 1}\nb: {<<: *a, q: 2}")["b"], json!({"p": 1, "q": 2}));
    }

    #[test]
    fn errors_give_the_place_and_never_the_text() {
        for (text, fault, line) in [
            ("a: 1\nhunter2: 1\nhunter2: 2", "twice", 3),
            ("a: 1\nb: *hunter2", "anchor", 2),
            ("a:\n\thunter2: 1", "tab", 2),
            ("a: 1\nb: hunter2: x", "not valid YAML", 2),
        ] {
            let error = documents(text).unwrap_err().to_string();
            assert!(error.contains(fault) && error.contains(&format!("(line {line},")), "{error}");
            assert!(!error.contains("hunter2"));
        }
    }

    #[test]
    fn aliases_and_nesting_cannot_exhaust_memory() {
        let tenfold = |level: usize| format!("l{level}: &l{level} [{}]\n", format!("*l{},", level - 1).repeat(10));
        let many_nodes = format!("l0: &l0 x\n{}", (1..10).map(tenfold).collect::<String>());
        let much_text = format!("l0: &l0 {}\n{}{}", "x".repeat(100_000), tenfold(1), tenfold(2));
        let many_documents = format!("l0: &l0 x\n{}---\n", (1..5).map(tenfold).collect::<String>()).repeat(500);
        for bomb in [many_nodes, much_text, many_documents, "- ".repeat(10_000)] {
            assert!(documents(&bomb).is_err_and(|error| error.fault.contains("too large")), "{bomb:.40}");
        }
        assert!(documents(&"[".repeat(100_000)).is_err());
    }
}

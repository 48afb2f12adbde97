//! Making text safe to put into a URL or a message.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// Masking shorter strings would shred ordinary words.
const SHORTEST_MASKED: usize = 4;

/// Encodes one path segment, query key or query value.
pub fn encode_component(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// One line of at most `max_chars` characters. Redact first, or half a secret may be left.
pub fn excerpt(text: &str, max_chars: usize) -> String {
    let words = text.split(|character: char| character.is_whitespace() || character.is_control());
    let mut characters = words.filter(|word| !word.is_empty()).flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let line: String = characters.by_ref().take(max_chars).collect();
    if characters.next().is_some() { line + "…" } else { line }
}

/// Masks each secret, also as a server would echo it inside JSON or a URL.
pub fn redact<'a>(text: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    let mut secrets: Vec<_> = secrets.into_iter().map(str::trim).filter(|s| s.len() >= SHORTEST_MASKED).collect();
    // The longest goes first, in case one secret holds another.
    secrets.sort_unstable_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets.into_iter().fold(text.to_owned(), |text, secret| {
        let quoted = serde_json::Value::from(secret).to_string();
        let in_json = quoted.get(1..quoted.len() - 1).unwrap_or(secret);
        let in_form: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        [secret, in_json, &encode_component(secret), &in_form].iter().fold(text, |text, form| text.replace(form, "***"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_is_one_short_line() {
        assert_eq!(excerpt(" a\r\n\tb\u{1b}c ", 10), "a b c");
        assert_eq!(excerpt("ééééé", 3), "ééé…");
    }

    #[test]
    fn secrets_are_masked_in_their_encoded_forms_too() {
        let echoed = r#"p"w d, {"x":"p\"w d"}, ?x=p%22w%20d, x=p%22w+d"#;
        assert_eq!(redact(echoed, ["p\"w d\n", ""]), r#"***, {"x":"***"}, ?x=***, x=***"#);
    }
}

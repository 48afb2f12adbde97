//! Quoting a pool's answer, which may echo the request, without quoting a secret.

use std::collections::HashSet;

use crate::outbound::{excerpt, redact};

const READ_CHARS: usize = 2000;
const QUOTED_CHARS: usize = 300;
/// A server may cut its echo short. A run of this many bytes from a secret is masked even without the rest.
const FRAGMENT_BYTES: usize = 12;

pub fn quote(body: &str, secrets: &[String]) -> String {
    let head: String = body.chars().take(READ_CHARS).collect();
    let redacted = redact(&head, secrets.iter().map(String::as_str));
    excerpt(&mask_fragments(&redacted, secrets), QUOTED_CHARS)
}

fn mask_fragments(text: &str, secrets: &[String]) -> String {
    let present: HashSet<_> = text.as_bytes().windows(FRAGMENT_BYTES).collect();
    let fragments = secrets.iter().flat_map(|secret| secret.as_bytes().windows(FRAGMENT_BYTES));
    let leaked: HashSet<_> = fragments.filter(|fragment| present.contains(fragment)).collect();
    let (mut masked, mut hidden_until) = (String::new(), 0);
    for (at, character) in text.char_indices() {
        if text.as_bytes().get(at..at + FRAGMENT_BYTES).is_some_and(|fragment| leaked.contains(fragment)) {
            masked.push_str(if at < hidden_until { "" } else { "***" });
            hidden_until = at + FRAGMENT_BYTES;
        } else if at >= hidden_until {
            masked.push(character);
        }
    }
    masked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_and_cut_secrets_are_masked() {
        let secrets = ["hunter2".to_owned(), "ghs_0123456789abcdefghij".to_owned()];
        assert_eq!(quote("bad\r\nhunter2 in é ghs_0123456789abc...", &secrets), "bad *** in é ***...");
    }

    #[test]
    fn a_secret_longer_than_what_is_read_does_not_show() {
        let secret = "0123456789".repeat(300);
        assert_eq!(quote(&format!("got {secret}"), &[secret]), "got ***");
    }
}

//! What a mistyped key was meant to be.

/// Longer than any known key, and a bound on the work.
const MAX_KEY_BYTES: usize = 64;

/// The known key that differs only in case and separators, or by a slip or two of the hand. A known key that only
/// adds an ending also counts, as `idleTimeoutSeconds` does to `idleTimeout`.
pub fn closest<'a>(key: &str, known: &[&'a str]) -> Option<&'a str> {
    let key = Some(letters(key)).filter(|key| key.len() <= MAX_KEY_BYTES)?;
    let tolerance = (key.len() / 4).min(2);
    let scored = known.iter().filter_map(|&candidate| {
        let full = letters(candidate);
        let slips = Some(distance(&key, &full)).filter(|slips| *slips <= tolerance);
        let is_stem = key.len() >= 3 && full.starts_with(&key);
        Some((slips.or(is_stem.then_some(tolerance + 1))?, candidate))
    });
    scored.min_by_key(|(slips, _)| *slips).map(|(_, candidate)| candidate)
}

fn letters(key: &str) -> Vec<u8> {
    key.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase()).collect()
}

/// Insertions, deletions, replacements and swaps of neighbours, counted up to three.
fn distance(left: &[u8], right: &[u8]) -> usize {
    (0..3).find(|&slips| is_within(left, right, slips)).unwrap_or(3)
}

fn is_within(left: &[u8], right: &[u8], slips: usize) -> bool {
    match (left, right) {
        ([], rest) | (rest, []) => rest.len() <= slips,
        ([a, left @ ..], [b, right @ ..]) if a == b => is_within(left, right, slips),
        _ if slips == 0 => false,
        ([a, b, left @ ..], [c, d, right @ ..]) if (a, b) == (d, c) && is_within(left, right, slips - 1) => true,
        ([_, left_rest @ ..], [_, right_rest @ ..]) => {
            [(left_rest, right), (left, right_rest), (left_rest, right_rest)]
                .iter()
                .any(|(left, right)| is_within(left, right, slips - 1))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_and_other_conventions_find_their_key() {
        let known = ["label", "labels", "apiServerUrl", "idleTimeoutSeconds", "env", "envFrom", "sidecars"];
        for (key, meant) in [
            ("api_server_url", Some("apiServerUrl")),
            ("apiServerURL", Some("apiServerUrl")),
            ("lables", Some("labels")),
            ("sidecar", Some("sidecars")),
            ("idleTimeout", Some("idleTimeoutSeconds")),
            ("ENV", Some("env")),
            ("end", None),
            ("colour", None),
            ("", None),
        ] {
            assert_eq!(closest(key, &known), meant, "{key}");
        }
    }
}

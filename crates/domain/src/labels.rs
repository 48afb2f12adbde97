//! The labels that callers give to runs and jobs, to find them by.

use std::collections::BTreeMap;

use crate::input::Invalid;
use crate::text::excerpt;

const MAX_LABELS: usize = 32;
const MAX_KEY_CHARS: usize = 128;
const MAX_VALUE_CHARS: usize = 512;

pub type Labels = BTreeMap<String, String>;

pub fn check(labels: &Labels) -> Result<(), Invalid> {
    if labels.len() > MAX_LABELS {
        return Err(Invalid::at("labels", format!("must be at most {MAX_LABELS}")));
    }
    for (key, value) in labels {
        // A filter is written `KEY=VALUE`, and is split at its first `=`.
        let fault = if !(1..=MAX_KEY_CHARS).contains(&key.chars().count()) || key.contains('=') {
            format!("must have a key of 1 to {MAX_KEY_CHARS} characters, without `=`")
        } else if value.chars().count() > MAX_VALUE_CHARS {
            format!("must be at most {MAX_VALUE_CHARS} characters long")
        } else if key.chars().chain(value.chars()).any(char::is_control) {
            "must not hold a control character, such as a line break or a tab".to_owned()
        } else {
            continue;
        };
        return Err(Invalid::at(excerpt(key, MAX_KEY_CHARS), fault).under("labels"));
    }
    Ok(())
}

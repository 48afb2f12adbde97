//! A job's answer, and making it fit `maxBytes`.

use super::jobs::JobView;
use crate::run::EntryList;
use crate::store::jobs::Entry;

pub struct JobParts {
    pub own: JobView,
    /// The harness's view: a JSON object that has none of our keys, or nothing.
    pub harness: String,
    /// By version.
    pub entries: Vec<Entry>,
}

impl JobParts {
    /// Joins the parts as text: the harness's were checked when they were stored, and can be large.
    pub fn to_json(&self) -> String {
        let mut json = serde_json::to_string(&self.own).unwrap_or_default();
        json.pop();
        let fields = self.harness.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or_default();
        if !fields.is_empty() {
            json.extend([",", fields]);
        }
        for list in EntryList::ALL {
            let texts: Vec<_> =
                self.entries.iter().filter(|entry| entry.list == list).map(|entry| &*entry.text).collect();
            if !texts.is_empty() {
                json.extend([",\"", list.key(), "\":[", &texts.join(","), "]"]);
            }
        }
        json + "}"
    }
}

/// Defers entries from the end, so that those kept are the oldest.
pub fn fit(parts: &mut JobParts, max_bytes: usize) {
    let mut size = parts.to_json().len();
    if size <= max_bytes {
        return;
    }
    parts.own.truncated = Some(true);
    size += r#","truncated":true"#.len();
    while size > max_bytes && parts.entries.len() > 1 {
        size -= parts.entries.pop().map_or(0, |entry| entry.text.len());
    }
}

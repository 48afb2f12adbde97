//! What is recorded of an `exec` job's command.

use std::collections::BTreeMap;

use domain::exec_spec::{KIND, SECRET_ENV};
use domain::job_spec::JobSpec;
use host::outbound::redact;

use crate::store::details::Command;

const MAX_BYTES: usize = 16 << 10;
/// Each word is searched once for each secret.
const MAX_SEARCHES: usize = 20_000;

/// `None` for another kind, and for a spec that the harness will refuse.
pub fn to_record(job: &JobSpec) -> Option<Command> {
    let words: Vec<String> = serde_json::from_str(job.spec.get("command").filter(|_| job.kind == KIND)?.get()).ok()?;
    let secrets = job.spec.get(SECRET_ENV).map_or("null", |secrets| secrets.get());
    let secrets = serde_json::from_str::<Option<BTreeMap<String, String>>>(secrets).ok()?.unwrap_or_default();
    // Only whole words are kept, as a cut could leave a part of a secret that no longer matches.
    let mut bytes = 0;
    let fitting = words.iter().take(MAX_SEARCHES / secrets.len().max(1)).take_while(|word| {
        bytes += word.len() + 1;
        bytes <= MAX_BYTES
    });
    let masked: Vec<_> = fitting.map(|word| redact(word, secrets.values().map(String::as_str))).collect();
    Some(Command { is_truncated: masked.len() < words.len(), words: masked })
}

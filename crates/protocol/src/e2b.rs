//! The optional routes that serve E2B's API inside a sandbox. Their bodies are in E2B's forms, and pass through the
//! Worker unchanged.

pub const FEATURE: &str = "e2b";
/// Followed by E2B's own path, such as `/process.Process/Start` or `/files`.
pub const PATH_PREFIX: &str = "/edgepool/e2b";
/// Is `1` on every answer that is in E2B's form, errors included.
pub const ANSWER_HEADER: &str = "x-harness-e2b";
/// The caller's whole `Authorization: Basic` value, which the pod proxy would drop.
pub const USER_HEADER: &str = "x-harness-user";
/// The caller's `Content-Encoding`, renamed so that no proxy acts on it.
pub const ENCODING_HEADER: &str = "x-harness-encoding";

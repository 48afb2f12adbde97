//! The use cases. Each service takes the [`Caller`] and checks its permission, whichever API the request came through.

pub mod admission;
pub mod applies;
mod caller;
pub mod connection_changes;
pub mod connection_tests;
pub mod connections;
pub mod directory;
pub mod drains;
mod error;
pub mod events;
pub mod grants;
pub mod job_extras;
pub mod jobs;
pub mod logs;
pub mod metrics;
pub mod new_job;
pub mod new_run;
pub mod new_sandbox;
mod new_source;
pub mod precondition;
pub mod removal;
pub mod runs;
pub mod sandboxes;
pub mod saved_output;
pub mod setup;
pub mod sign_in_codes;
pub mod stats;
pub mod tickets;
pub mod tokens;
pub mod trusts;
pub mod uploads;
pub mod webhooks;
mod workspace;
pub mod workspaces;

pub use self::caller::{Caller, Permission};
pub use self::error::ServiceError;
pub use self::workspace::Workspace;
// The services take and return these, and `api` may not import `backend`, `engine` or `store`.
pub use crate::backend::kubernetes::LogQuery;
pub use crate::backend::oidc::JwtError;
pub use crate::backend::{NoHarness, TestResult};
pub use crate::engine::{Connection, DispatchError};
pub use crate::store::StoreError;
pub use crate::store::details::Details;
pub use crate::store::jobs::Entry;
pub use crate::store::search::{Filter, OutcomeFilter, RunFilter};

//! The repository cache. A sidecar keeps the node's mirrors, and the harness asks it for a checkout over a unix socket.
//!
//! The harness writes a `Request` as one line of JSON. The sidecar answers with a `Status` on each line, and follows a
//! `Ready` that has a commit with a tar archive of the checkout. So the job's image needs no git, the files belong to
//! the job's user, and the container that holds the credentials never opens a file that a job can write.

mod checkout;
mod git;
mod mirror;
mod remote;
mod route;
mod sidecar;

use std::io::{self, Write};
use std::path::PathBuf;

use protocol::repos::{DIRECTORY, Reason, Status};
use serde::Serialize;

pub use self::route::router;
pub use self::sidecar::run as run_sidecar;
use crate::setting;

const SOCKET_FILE: &str = ".socket";

struct Failure(Reason, String);

impl From<Failure> for Status {
    fn from(Failure(reason, message): Failure) -> Self {
        Self::Failed { reason, message }
    }
}

fn shared_folder() -> Result<PathBuf, String> {
    Ok(setting("HARNESS_REPOS")?.as_deref().unwrap_or(DIRECTORY).into())
}

fn write_line(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(format!("{}\n", serde_json::to_string(message)?).as_bytes())
}

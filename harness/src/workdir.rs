//! Finds places that are writable, whatever the image and the user.

use std::path::{self, Path, PathBuf};
use std::{env, fs};

use rustix::fs::{Access, access};

pub const WORKDIR_VARIABLE: &str = "HARNESS_WORKDIR";
const WRITABLE: Access = Access::WRITE_OK.union(Access::EXEC_OK);

/// There is no fallback from a folder that was `given`: it may be a volume, and files elsewhere would be lost unsaid.
pub fn choose(given: Option<String>) -> Result<PathBuf, String> {
    let Some(given) = given else { return Ok(any_writable()) };
    let usable = fs::create_dir_all(&given).and_then(|()| Ok(access(&given, WRITABLE)?));
    usable.and_then(|()| path::absolute(&given)).map_err(|error| {
        let user = rustix::process::getuid().as_raw();
        format!(
            "user {user} cannot write to {given}, which {WORKDIR_VARIABLE} names: {error}. \
             If it is a volume, set the pool's fsGroup"
        )
    })
}

/// The image's `WORKDIR` if that is writable, else `edgepool-work` in the first temporary directory that is.
fn any_writable() -> PathBuf {
    let current = env::current_dir().unwrap_or_else(|_| PathBuf::from("/"));
    if current != Path::new("/") && is_writable(&current) {
        return current;
    }
    temporary_folders()
        .map(|parent| parent.join("edgepool-work"))
        .find(|folder| fs::create_dir_all(folder).is_ok() && is_writable(folder))
        .unwrap_or(current)
}

/// A file without a name, which no job can delete and which goes when the harness does.
pub fn unnamed_file(workdir: &Path) -> Option<fs::File> {
    [env::temp_dir(), workdir.to_owned()].into_iter().find_map(|folder| tempfile::tempfile_in(folder).ok())
}

fn temporary_folders() -> impl Iterator<Item = PathBuf> {
    // With a read-only root file system, the volume that the harness was installed into may still be writable.
    let beside_harness = env::current_exe().ok().and_then(|program| program.parent().map(Path::to_owned));
    [Some(env::temp_dir()), beside_harness, Some(PathBuf::from("/dev/shm"))].into_iter().flatten()
}

/// A user who is not in the image's /etc/passwd gets `/` as its home, where git, npm and pip fail to write.
pub fn has_writable_home() -> bool {
    env::var_os("HOME").is_some_and(|home| is_writable(Path::new(&home)))
}

fn is_writable(folder: &Path) -> bool {
    access(folder, WRITABLE).is_ok()
}

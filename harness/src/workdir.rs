//! Where jobs run. Any image and any user must end up with a directory that they can write to.

use std::path::{Path, PathBuf};
use std::{env, fs};

use rustix::fs::{Access, access};

/// The image's `WORKDIR` if it has a writable one, else a folder in the first scratch space that takes it.
pub fn choose() -> PathBuf {
    let current = env::current_dir().unwrap_or_else(|_| PathBuf::from("/"));
    if current != Path::new("/") && is_writable(&current) {
        return current;
    }
    // With a read-only root there is still the volume that the harness was installed into.
    let beside_harness = env::current_exe().ok().and_then(|program| program.parent().map(Path::to_owned));
    [Some(env::temp_dir()), beside_harness, Some(PathBuf::from("/dev/shm"))]
        .into_iter()
        .flatten()
        .map(|parent| parent.join("edgepool-work"))
        .find(|folder| fs::create_dir_all(folder).is_ok() && is_writable(folder))
        .unwrap_or(current)
}

/// A user that the image does not know gets `/` as its home, where git, npm and pip fail to write.
pub fn has_writable_home() -> bool {
    env::var_os("HOME").is_some_and(|home| is_writable(Path::new(&home)))
}

fn is_writable(folder: &Path) -> bool {
    access(folder, Access::WRITE_OK | Access::EXEC_OK).is_ok()
}

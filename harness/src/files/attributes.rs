//! A file's extended attributes, as text.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::{XattrFlags, fsetxattr, getxattr, listxattr};

/// Linux's limit for a file's names together, and for each value.
const MAX_BYTES: usize = 64 << 10;

pub type Attributes = BTreeMap<String, String>;

/// Those whose names start with the prefix, named without it. Any that cannot be read as text are left out.
pub fn read(path: &Path, prefix: &str) -> Attributes {
    let mut buffer = vec![0; MAX_BYTES];
    let size = listxattr(path, &mut buffer).unwrap_or(0);
    let names = String::from_utf8_lossy(buffer.get(..size).unwrap_or_default()).into_owned();
    let attribute = |name: &str| {
        let key = name.strip_prefix(prefix)?;
        let size = getxattr(path, name, &mut buffer).ok()?;
        Some((key.to_owned(), str::from_utf8(buffer.get(..size)?).ok()?.to_owned()))
    };
    names.split('\0').filter_map(attribute).collect()
}

pub(super) fn write(file: &File, attributes: &Attributes) -> io::Result<()> {
    attributes.iter().try_for_each(|(name, value)| {
        fsetxattr(file, name, value.as_bytes(), XattrFlags::empty())
            .map_err(|error| io::Error::other(format!("the file system refuses the attribute {name}: {error}")))
    })
}

//! Takes the indentation out of the OpenAPI document that the Worker embeds, which saves 3 KiB of its gzipped size.

use std::{env, fs, io, path::Path};

const DOCUMENT: &str = "src/api/openapi.json";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={DOCUMENT}");
    let compact: String = fs::read_to_string(DOCUMENT)?.lines().map(str::trim_start).collect();
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("openapi.json"), compact)
}

use std::process::Command;

use tempfile::{NamedTempFile, TempDir};

use crate::harness::{Harness, PROGRAM, sh};

#[test]
fn jobs_run_in_the_folder_that_is_given() {
    let volume = TempDir::new().unwrap();
    let mut command = Command::new(PROGRAM);
    command.env("HARNESS_WORKDIR", volume.path());
    Harness::start_command(command).run("j", sh("echo \"[$HARNESS_WORKDIR]\" > here"));
    assert_eq!(std::fs::read_to_string(volume.path().join("here")).unwrap(), "[]\n");
}

#[test]
fn a_given_folder_that_cannot_be_written_ends_the_harness() {
    let file = NamedTempFile::new().unwrap();
    let folder = file.path().join("work");
    let mut command = Command::new(PROGRAM);
    command.env("HARNESS_WORKDIR", &folder).envs([("PORT", "0"), ("HARNESS_HOST", "127.0.0.1")]);
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success());
    assert!(
        message.contains(&format!("cannot write to {}, which HARNESS_WORKDIR names", folder.display())),
        "{message}"
    );
}

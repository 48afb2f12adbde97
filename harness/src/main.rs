//! The reference harness: the HTTP server in a run's pod. It runs commands as jobs, and carries their input and output,
//! files, terminals and ports. Only `api` and `server` know of HTTP.
//!
//! It is one static binary, so that `edgepool-harness install DIR` in an init container lets any image run jobs.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, clippy::string_slice)]

mod api;
mod error;
mod files;
mod job;
mod output;
mod process;
mod recent_ids;
mod repos;
mod run;
mod server;
mod terminal;
mod workdir;

use std::fmt::Arguments;
use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{env, fs};

use protocol::data::{DEFAULT_OUTPUT_LIMIT, OUTPUT_LIMIT_VARIABLE};
use protocol::{DEFAULT_PORT, PORT_VARIABLE, SECRET_VARIABLE};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::output::Store;
use crate::process::Processes;
use crate::run::Runs;
use crate::workdir::WORKDIR_VARIABLE;

/// musl's allocator hands each large buffer back to the kernel, and a transfer then spends its time on page faults.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

const USAGE: &str = "\
usage: edgepool-harness              serve jobs
       edgepool-harness install DIR  copy this program to DIR/edgepool-harness
       edgepool-harness mirror       keep the mirrors that HARNESS_MIRRORS lists, as a sidecar

environment:
  PORT                   where to listen (8080)
  HARNESS_HOST           the address to listen on (all of them)
  HARNESS_SHARED_SECRET  if set, every route but /health needs it in x-harness-secret
  HARNESS_OUTPUT_LIMIT   how many bytes of the jobs' output to keep on disk (268435456)
  HARNESS_WORKDIR        the jobs' working directory (the current one, if it is writable)
  HARNESS_REPOS          the folder that is shared with the sidecar (/repos)";

const HOST_VARIABLE: &str = "HARNESS_HOST";
/// Jobs inherit none of these. A server that a job starts would otherwise try the harness's own port.
const SETTINGS: [&str; 5] = [PORT_VARIABLE, HOST_VARIABLE, SECRET_VARIABLE, OUTPUT_LIMIT_VARIABLE, WORKDIR_VARIABLE];

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let result = match arguments.as_slice() {
        [] => start(),
        [command, folder] if command == "install" => install(Path::new(folder)),
        [command] if command == "mirror" => repos::run_sidecar(),
        [flag] if flag == "--help" || flag == "-h" => {
            println!("{USAGE}");
            Ok(())
        }
        _ => Err(format!("unknown arguments\n{USAGE}")),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("edgepool-harness: {message}");
            ExitCode::FAILURE
        }
    }
}

fn install(folder: &Path) -> Result<(), String> {
    let (partial, target) = (folder.join(".edgepool-harness.partial"), folder.join("edgepool-harness"));
    // Copied and then renamed: if the target is this very program, a direct copy would truncate it.
    fs::create_dir_all(folder)
        .and_then(|()| fs::copy(env::current_exe()?, &partial))
        .and_then(|_| fs::rename(&partial, &target))
        .map_err(|error| format!("cannot write {}: {error}", target.display()))
}

/// One thread serves every connection. Files and the jobs' pipes block, so they get threads of their own.
fn start() -> Result<(), String> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    // One for each connection, so that slow transfers hold up no other request.
    builder.enable_all().max_blocking_threads(server::MAX_CONNECTIONS);
    let runtime = builder.build().map_err(|error| format!("cannot start: {error}"))?;
    let result = runtime.block_on(serve());
    runtime.shutdown_background();
    result
}

async fn serve() -> Result<(), String> {
    let handle = |kind| signal(kind).map_err(|error| format!("cannot handle signals: {error}"));
    let (mut interrupt, mut terminate) = (handle(SignalKind::interrupt())?, handle(SignalKind::terminate())?);
    // `nohup` and a shell's `&` leave these ignored. Jobs would inherit that, but they do not inherit a handler.
    let _unread = (handle(SignalKind::hangup())?, handle(SignalKind::quit())?);
    let processes = Processes::new(handle(SignalKind::child())?);
    #[cfg(target_os = "linux")]
    adopt_orphans_and_hide_secret();

    let secret = setting(SECRET_VARIABLE)?;
    let workdir = workdir::choose(setting(WORKDIR_VARIABLE)?)?;
    let store = Store::new(output_limit()?, workdir::unnamed_file(&workdir));
    let listener = listen().await?;
    let address = listener.local_addr().map_err(|error| error.to_string())?;
    // Not printed in a pod, where callers read the log as their jobs' output.
    if env::var_os(HOST_VARIABLE).is_some() {
        log(format_args!("listening on {address}, with jobs in {}", workdir.display()));
    }

    let repos = repos::router(workdir.clone())?;
    let runs = Runs::new(workdir, processes, store);
    tokio::select! {
        () = server::serve(listener, api::router(Arc::clone(&runs)).merge(repos), secret) => {}
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    runs.shut_down().await;
    Ok(())
}

/// Errors are ignored: a sandboxed container runtime may refuse either call, and jobs still run.
#[cfg(target_os = "linux")]
fn adopt_orphans_and_hide_secret() {
    use rustix::process::{DumpableBehavior, getpid, set_child_subreaper, set_dumpable_behavior};
    // Orphaned processes become the harness's children even when it is not PID 1, so it can reap them.
    set_child_subreaper(Some(getpid())).ok();
    // Jobs run as our user, and could otherwise read the shared secret in /proc.
    set_dumpable_behavior(DumpableBehavior::NotDumpable).ok();
}

fn setting(name: &str) -> Result<Option<String>, String> {
    match env::var(name) {
        Ok(value) => Ok(Some(value.trim().to_owned()).filter(|value| !value.is_empty())),
        Err(env::VarError::NotPresent) => Ok(None),
        Err(env::VarError::NotUnicode(_)) => Err(format!("{name} is not valid UTF-8")),
    }
}

fn output_limit() -> Result<u64, String> {
    let Some(limit) = setting(OUTPUT_LIMIT_VARIABLE)? else { return Ok(DEFAULT_OUTPUT_LIMIT) };
    limit.parse().map_err(|_| format!("{OUTPUT_LIMIT_VARIABLE} must be a number of bytes, not {limit:?}"))
}

async fn listen() -> Result<TcpListener, String> {
    let port: u16 = match setting(PORT_VARIABLE)? {
        Some(port) => {
            port.parse().map_err(|_| format!("{PORT_VARIABLE} must be a number up to 65535, not {port:?}"))?
        }
        None => DEFAULT_PORT,
    };
    match setting(HOST_VARIABLE)? {
        Some(host) => TcpListener::bind((host.as_str(), port)).await,
        // `::` takes IPv4 too, and serves the pods of an IPv6 cluster.
        None => {
            TcpListener::bind([(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()].as_slice())
                .await
        }
    }
    .map_err(|error| format!("cannot listen on port {port}: {error}"))
}

/// Writes one of the harness's own messages to stderr. `eprintln!` would panic if nobody reads the log any more.
fn log(message: Arguments) {
    io::stderr().write_all(format!("edgepool-harness: {message}\n").as_bytes()).ok();
}

/// A panic in one request must not fail all later ones.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

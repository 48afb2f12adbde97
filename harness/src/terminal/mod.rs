//! Commands on a pseudo-terminal. A terminal outlives its connection, so that a client can attach again.

mod readers;

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs};

use rustix::process::{Signal, getuid};
use rustix::termios::tcsetwinsize;
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

pub use self::readers::{Attachment, Event};
use self::readers::{CHUNK_BYTES, KEPT_BYTES, State};
use crate::error::{Error, Reason, Result};
use crate::lock;
use crate::process::{GRACE, Launch, Process};
use crate::run::Run;

const MAX_TERMINALS: usize = 64;
const DETACHED_LIFETIME: Duration = Duration::from_mins(10);
/// After the command has exited, this much silence ends its output. A background process may keep the terminal open.
const DRAIN_SILENCE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Size {
    pub cols: u16,
    pub rows: u16,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    /// The terminal is hung up after 10 minutes without a reader.
    WhileRead,
    UntilExit,
}

#[derive(Default)]
pub struct Terminals(Arc<Mutex<HashMap<String, Arc<Terminal>>>>);

impl Terminals {
    pub fn get(&self, id: &str) -> Option<Arc<Terminal>> {
        lock(&self.0).get(id).cloned()
    }

    pub fn open(&self, run: &Run, launch: &Launch, size: Size, lifetime: Lifetime) -> Result<Arc<Terminal>> {
        let mut by_id = lock(&self.0);
        if by_id.len() >= MAX_TERMINALS {
            by_id.retain(|_, terminal| terminal.state.borrow().exit.is_none());
        }
        if by_id.len() >= MAX_TERMINALS {
            return Err(Reason::TooMany.error(format!("a run may have {MAX_TERMINALS} terminals open")));
        }
        let terminal = Terminal::start(run, launch, size)?;
        by_id.insert(terminal.id.clone(), Arc::clone(&terminal));

        let (table, id, mut state) = (Arc::downgrade(&self.0), terminal.id.clone(), terminal.state.subscribe());
        // This task does not keep the terminal alive, so it ends early if the run is removed.
        tokio::spawn(async move {
            if lifetime == Lifetime::UntilExit {
                state.wait_for(|it| it.exit.is_some()).await.ok();
            }
            while state.wait_for(|it| !it.has_readers()).await.is_ok() {
                let attached = async { state.wait_for(State::has_readers).await.is_ok() };
                if timeout(DETACHED_LIFETIME, attached).await != Ok(true) {
                    break;
                }
            }
            if let Some(terminal) = table.upgrade().and_then(|table| lock(&table).remove(&id)) {
                terminal.hang_up();
            }
        });
        Ok(terminal)
    }

    pub fn hang_up_all(&self) {
        lock(&self.0).values().for_each(|terminal| terminal.hang_up());
    }
}

pub struct Terminal {
    pub id: String,
    pub process: Arc<Process>,
    /// Absent once the command has ended.
    input: Mutex<Option<Arc<Sender>>>,
    state: watch::Sender<State>,
}

impl Terminal {
    fn start(run: &Run, launch: &Launch, size: Size) -> Result<Arc<Self>> {
        let (input, output, device) =
            open_pty(size).map_err(|error| Reason::Io.error(format!("cannot open a terminal: {error}")))?;
        let spawn = |command| {
            pty_process::blocking::Command::from(command).spawn(device).map_err(|error| match error {
                pty_process::Error::Io(error) => error,
                pty_process::Error::Rustix(error) => error.into(),
            })
        };
        let process = (launch.command(&run.folder))
            .and_then(|command| run.shared.processes.start(&run.tag, command, spawn))
            .map_err(|error| Error::invalid(run.secrets.mask(&launch.explain(&run.folder, &error).message)))?;
        let id = format!("{:016x}", fastrand::u64(..));
        let terminal =
            Arc::new(Self { id, process, input: Mutex::new(Some(Arc::new(input))), state: watch::Sender::default() });
        tokio::spawn(Arc::clone(&terminal).keep_output(output));
        Ok(terminal)
    }

    async fn keep_output(self: Arc<Self>, mut output: Receiver) {
        let mut buffer = vec![0; CHUNK_BYTES];
        let mut copy = async || {
            let size = output.read(&mut buffer).await.ok().filter(|size| *size > 0)?;
            self.state.send_modify(|state| state.push(buffer.get(..size).unwrap_or_default()));
            Some(size)
        };
        tokio::select! {
            () = async { while copy().await.is_some() { self.wait_for_readers().await } } => {}
            _ = self.process.exited() => {}
        }
        // More than the kernel buffers, and too little to push out what the client has yet to read.
        let mut left = KEPT_BYTES / 4;
        let drain = async {
            while left > 0
                && let Ok(Some(size)) = timeout(DRAIN_SILENCE, copy()).await
            {
                left = left.saturating_sub(size);
            }
        };
        timeout(10 * DRAIN_SILENCE, drain).await.ok();
        let exit = self.process.exited().await;
        lock(&self.input).take();
        self.state.send_modify(|state| state.exit = Some(exit));
    }

    /// Completes after the last output.
    pub async fn ended(&self) {
        self.state.subscribe().wait_for(|it| it.exit.is_some()).await.ok();
    }

    /// Waits while the command reads nothing. Input for a command that has ended is discarded.
    pub async fn write(&self, mut bytes: &[u8]) {
        let Some(input) = lock(&self.input).clone() else { return };
        while !bytes.is_empty() && input.ready(Interest::WRITABLE).await.is_ok_and(|it| !it.is_write_closed()) {
            match input.try_write(bytes) {
                Ok(size) => bytes = bytes.get(size..).unwrap_or_default(),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(_) => return,
            }
        }
    }

    pub fn resize(&self, size: Size) {
        if let Some(input) = &*lock(&self.input) {
            tcsetwinsize(input, pty_process::Size::new(size.rows, size.cols).into()).ok();
        }
    }

    /// As when an ssh connection ends: what was started with `nohup` in the background lives on.
    pub fn hang_up(&self) {
        let process = Arc::clone(&self.process);
        if process.signal(Signal::HUP) {
            tokio::spawn(async move {
                sleep(GRACE).await;
                process.signal(Signal::KILL);
            });
        }
    }
}

/// Our ends for input and output, and the command's end.
fn open_pty(size: Size) -> io::Result<(Sender, Receiver, pty_process::blocking::Pts)> {
    let (pty, device) = pty_process::blocking::open().map_err(io::Error::other)?;
    pty.resize(pty_process::Size::new(size.rows, size.cols)).map_err(io::Error::other)?;
    let pty = OwnedFd::from(pty);
    rustix::io::ioctl_fionbio(&pty, true)?;
    Ok((Sender::from_owned_fd_unchecked(pty.try_clone()?)?, Receiver::from_owned_fd_unchecked(pty)?, device))
}

/// `SHELL`, else the user's shell in /etc/passwd, else bash, else sh.
pub fn default_shell() -> String {
    let (users, uid) = (fs::read_to_string("/etc/passwd").unwrap_or_default(), getuid().as_raw().to_string());
    let listed =
        users.lines().find(|user| user.split(':').nth(2) == Some(&uid)).and_then(|user| user.split(':').nth(6));
    let is_usable =
        |shell: &&str| Path::new(shell).is_file() && !shell.ends_with("/nologin") && !shell.ends_with("/false");
    [env::var("SHELL").ok().as_deref(), listed, Some("/bin/bash")]
        .into_iter()
        .flatten()
        .find(is_usable)
        .unwrap_or("sh")
        .to_owned()
}

//! The harness's side: the route that the Worker polls, and the exchange with the sidecar behind it.

use std::error::Error as _;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use axum::body::Bytes;
use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use protocol::repos::{Checkout, PATH, Reason, Request, Status};
use tokio::sync::watch;
use tokio::{task, time};

use super::{Failure, SOCKET_FILE, shared_folder, write_line};
use crate::error::{Error, Result};
use crate::lock;

/// Most checkouts end within this. A repeated request does not wait, as it holds one of the Worker's few connections.
const FIRST_WAIT: Duration = Duration::from_secs(1);
const CONNECT_PAUSE: Duration = Duration::from_millis(20);

struct Repos {
    socket: PathBuf,
    workdir: PathBuf,
    /// A warm pod gets two requests: one when it starts, and one when a run takes it.
    requests: Mutex<Vec<(Request, watch::Receiver<Status>)>>,
}

pub fn router(workdir: PathBuf) -> Result<Router, String> {
    let repos = Repos { socket: shared_folder()?.join(SOCKET_FILE), workdir, requests: Mutex::default() };
    Ok(Router::new().route(PATH, post(status)).with_state(Arc::new(repos)))
}

async fn status(State(repos): State<Arc<Repos>>, body: Bytes) -> Result<Json<Status>> {
    let request = serde_json::from_slice(&body).map_err(|error| Error::invalid(format!("invalid request: {error}")))?;
    let (mut status, is_new) = repos.find_or_start(request);
    if is_new {
        time::timeout(FIRST_WAIT, status.wait_for(|it| !matches!(it, Status::Waiting { .. }))).await.ok();
    }
    Ok(Json(status.borrow().clone()))
}

impl Repos {
    fn find_or_start(self: Arc<Self>, request: Request) -> (watch::Receiver<Status>, bool) {
        let mut requests = lock(&self.requests);
        if let Some((_, status)) = requests.iter().find(|(known, _)| *known == request) {
            return (status.clone(), false);
        }
        let message = "the sidecar that keeps the mirrors has not started".to_owned();
        let (progress, status) = watch::channel(Status::Waiting { message });
        requests.push((request.clone(), status.clone()));
        let repos = Arc::clone(&self);
        task::spawn_blocking(move || {
            progress.send_replace(repos.ask(&request, &progress).unwrap_or_else(Status::from))
        });
        (status, true)
    }

    fn ask(&self, request: &Request, progress: &watch::Sender<Status>) -> Result<Status, Failure> {
        let ended = |_| {
            let message = "the sidecar that keeps the mirrors ended early; it may need more of repoCache.resources";
            Failure(Reason::Clone, message.to_owned())
        };
        let stream = self.connect();
        write_line(&stream, request).map_err(ended)?;
        let mut stream = BufReader::with_capacity(64 << 10, stream);
        let status = loop {
            match read_status(&mut stream).map_err(ended)? {
                waiting @ Status::Waiting { .. } => progress.send_replace(waiting),
                last => break last,
            };
        };
        if let (Status::Ready { .. }, Some(checkout)) = (&status, &request.checkout) {
            unpack(stream, &self.workdir, checkout).map_err(|error| {
                let (folder, cause) = (self.workdir.display(), error.source().map(|it| format!(": {it}")));
                let cause = cause.unwrap_or_default();
                Failure(Reason::Checkout, format!("the checkout could not be written to {folder}: {error}{cause}"))
            })?;
        }
        Ok(status)
    }

    /// The two containers start at about the same time. The Worker's start timeout ends the wait.
    fn connect(&self) -> UnixStream {
        loop {
            match UnixStream::connect(&self.socket) {
                Ok(stream) => return stream,
                Err(_) => thread::sleep(CONNECT_PAUSE),
            }
        }
    }
}

fn read_status(stream: &mut impl BufRead) -> io::Result<Status> {
    let mut line = String::new();
    stream.read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

fn unpack(mut stream: impl Read, workdir: &Path, checkout: &Checkout) -> io::Result<()> {
    let dot_git = workdir.join(".git");
    if dot_git.exists() {
        if !checkout.is_persistent {
            return Err(io::Error::other("it already holds a repository"));
        }
        // No job runs before a checkout has succeeded, so an earlier pod of the run died while it wrote this.
        fs::remove_dir_all(dot_git)?;
    }
    tar::Archive::new(&mut stream).unpack(workdir)?;
    // An archive ends with two empty blocks, and `unpack` reads one. It also accepts a stream that is cut between files.
    stream.read_exact(&mut [0; 512])
}

//! Connects a WebSocket to a new terminal, or to one that it was attached to before.

use std::path::PathBuf;
use std::sync::Arc;

use axum::Extension;
use axum::extract::ws::{WebSocket, close_code};
use axum::http::HeaderMap;
use axum::response::Response;
use protocol::data::ENV_HEADER;
use serde::Deserialize;
use serde_json::{Value, json};

use super::extract::{Params, Scope, json_header};
use super::socket::{self, Closed, Control, Output, Upgrade, Window};
use crate::error::{Error, Reason, Result};
use crate::job::spec;
use crate::process::Launch;
use crate::run::{Description, Owner};
use crate::server::Connection;
use crate::terminal::{Attachment, Event, Lifetime, Size, Terminal, default_shell};

/// The close code for a client whose terminal another has attached to. It should not attach again by itself.
const REPLACED: u16 = 4000;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TerminalQuery {
    id: Option<String>,
    offset: u64,
    cols: Option<u16>,
    rows: Option<u16>,
    term: Option<String>,
    cwd: Option<PathBuf>,
    command: Option<String>,
    window: Option<Window>,
}

pub async fn connect(
    scope: Scope,
    Params(query): Params<TerminalQuery>,
    Extension(connection): Extension<Arc<Connection>>,
    headers: HeaderMap,
    upgrade: Upgrade,
) -> Result<Response> {
    let upgrade = socket::accept(upgrade)?;
    let terminal = if let Some(id) = &query.id {
        let terminal = scope.runs.find(scope.name.as_ref()).and_then(|run| run.terminals.get(id));
        let terminal =
            terminal.ok_or_else(|| Reason::UnknownTerminal.error("there is no such terminal, or no longer"))?;
        if let (Some(cols), Some(rows)) = (query.cols, query.rows) {
            terminal.resize(Size { cols, rows });
        }
        terminal
    } else {
        let (launch, run) = (launch(&query, &headers)?, scope.run().await?);
        let size = Size { cols: query.cols.unwrap_or(80), rows: query.rows.unwrap_or(24) };
        let terminal = run.terminals.open(&run, &launch, size, Lifetime::WhileRead)?;
        run.commands.add(Owner::Terminal(Arc::clone(&terminal)), Description::of(&launch));
        terminal
    };
    // Attached before the upgrade, so that a quick command cannot get ahead of its first client.
    let attachment = terminal.attach(query.offset);
    Ok(upgrade.on_upgrade(async move |socket| {
        relay(socket, query.window, terminal, attachment).await;
        drop(connection);
    }))
}

fn launch(query: &TerminalQuery, headers: &HeaderMap) -> Result<Launch> {
    let (program, arguments) = match &query.command {
        Some(json) => spec::command(serde_json::from_str(json).ok().as_ref()).map_err(Error::invalid)?,
        None => (default_shell(), Vec::new()),
    };
    let mut env = vec![("TERM".to_owned(), "xterm-256color".to_owned())];
    if let Some(variables) = json_header::<Value>(headers, ENV_HEADER)? {
        env.extend(spec::environment(ENV_HEADER, &variables).map_err(Error::invalid)?);
    }
    env.extend(query.term.clone().map(|term| ("TERM".to_owned(), term)));
    Ok(Launch { program, arguments, env, cwd: query.cwd.clone() })
}

async fn relay(socket: WebSocket, window: Option<Window>, terminal: Arc<Terminal>, attachment: Attachment) {
    let controlled = Arc::clone(&terminal);
    let (output, mut input) = socket::open(socket, window, move |control| match control {
        Control::Resize { cols, rows } => controlled.resize(Size { cols, rows }),
        Control::Hangup => controlled.hang_up(),
        Control::Ack { .. } | Control::Eof => {}
    });
    let type_input = async {
        while let Some(bytes) = input.next().await {
            terminal.write(&bytes).await;
        }
        std::future::pending().await
    };
    let replaced = attachment.detached();
    let (code, reason) = tokio::select! {
        biased;
        () = replaced => (REPLACED, "another client attached"),
        never = type_input => never,
        () = output.closed() => (close_code::NORMAL, ""),
        _ = send_output(&output, &terminal.id, attachment) => (close_code::NORMAL, ""),
    };
    input.close(code, reason).await;
}

async fn send_output(output: &Output, id: &str, mut attachment: Attachment) -> Result<(), Closed> {
    output.send_json(json!({ "type": "attached", "id": id, "offset": attachment.offset })).await?;
    loop {
        match attachment.next().await {
            Event::Output(bytes) => output.send_bytes(bytes.into()).await?,
            Event::Exited(exit) => return output.send_json(json!({ "type": "exit", "exitCode": exit.code() })).await,
            Event::Detached => return Ok(()),
        }
    }
}

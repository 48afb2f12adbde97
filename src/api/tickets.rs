//! Making a ticket. `data/` redeems it.

use domain::ids::WorkspaceId;
use domain::time::Timestamp;
use serde::Serialize;

use super::Response;
use super::call::{Call, Reply};
use crate::service::tickets::Tickets;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Ticket {
    /// Works without a token. Append a port's path, or the terminal's query.
    url: String,
    /// When the link expires. Connections that are open by then are not closed.
    expires_at: Timestamp,
}

pub fn create(tickets: &Tickets, call: &Call) -> Reply {
    let (ticket, expires_at) = tickets.create(&call.caller, &call.parameter("runId")?, &call.json()?)?;
    let workspace: WorkspaceId = call.parameter("workspaceId")?;
    let url = format!("{}/workspaces/{workspace}/tickets/{ticket}/", call.own_origin);
    Ok(Response::json(201, &Ticket { url, expires_at }))
}

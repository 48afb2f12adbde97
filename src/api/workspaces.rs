//! The workspace itself.

use super::Response;
use super::call::{Call, Reply};
use crate::service::workspaces::Workspaces;

pub fn create(workspaces: &Workspaces, call: &Call) -> Reply {
    let is_new = workspaces.create(&call.caller, call.parameter("workspaceId")?)?;
    Ok(Response::json(if is_new { 201 } else { 200 }, &workspaces.get(&call.caller)?))
}

pub fn read(workspaces: &Workspaces, call: &Call) -> Reply {
    Ok(Response::json(200, &workspaces.details(&call.caller)?))
}

pub async fn delete(workspaces: &Workspaces, call: Call) -> Reply {
    if call.query.flag("force")? {
        return Ok(Response::json(200, &workspaces.force_delete(&call.caller).await?));
    }
    workspaces.delete(&call.caller).await?;
    Ok(Response::empty(204))
}

pub fn read_deletion(workspaces: &Workspaces, call: &Call) -> Reply {
    Ok(Response::json(200, &workspaces.deletion(&call.caller)?))
}

//! Applying objects to the workspace's cluster.

use super::Response;
use super::call::{Call, Reply};

pub async fn apply(call: Call) -> Reply {
    Ok(Response::json(200, &call.workspace.apply(call.json()?).await?))
}

pub fn cancel(call: &Call) -> Reply {
    call.workspace.cancel_apply(&call.id()?);
    Ok(Response::empty(204))
}

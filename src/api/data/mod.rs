//! The object's side of output, input, files, terminals and ports. It decides; the gateway carries the bytes.

pub(super) mod audit;
pub mod messages;
pub(super) mod routes;

use std::num::NonZeroU16;
use std::time::Duration;

use domain::ids::{JobId, RunId};
use domain::input::{Invalid, MAX_BODY_BYTES, parse_body};
use domain::text::encode_component;
use http::Method;
use percent_encoding::percent_decode_str;
use protocol::data::FILES_PATH;
use serde::de::DeserializeOwned;
use serde_json::json;

use self::messages::{Decision, Exchange, Grant, GrantRequest, OutputOptions, RENEWAL_PATH};
pub use self::routes::{DataPath, loggable};
use self::routes::{FLAGS, Kind, PORT, Route, TERMINAL};
use super::call::{Call, Query, Reply};
use super::jobs::{MAX_WAIT_SECONDS, own_view};
use super::{ApiError, Request, Response, e2b};
use crate::service::grants::{self, HarnessCall, OutputSource};
use crate::service::precondition::Precondition;
use crate::service::uploads::Upload;
use crate::service::{ServiceError, Workspace};

/// A framed stream is never silent for longer.
const HEARTBEAT_TIME: Duration = Duration::from_secs(15);

/// Answers the gateway's own requests.
pub(super) async fn serve(workspace: &Workspace, mut request: Request, request_id: &str) -> Reply {
    if request.path == RENEWAL_PATH {
        workspace.grants.renew(&read(workspace, &mut request).await?).await?;
        return Ok(Response::empty(204));
    }
    let asked: GrantRequest = read(workspace, &mut request).await?;
    let decision = match e2b::path_of(&asked.path) {
        Some(path) => Box::pin(e2b::authorise(workspace, &asked, path, request.bearer_token())).await,
        None => Box::pin(authorise(workspace, &asked, request.bearer_token(), request_id)).await,
    };
    // As on the other routes, a successful read gets no line. A WebSocket is more than a read.
    if asked.method != "GET" || asked.is_websocket || decision.is_err() {
        let (path, error) = (loggable(&asked.path), decision.as_ref().err().map(ToString::to_string));
        workspace
            .log
            .write("grant", json!({"requestId": request_id, "method": asked.method, "path": path, "error": error}));
    }
    Ok(Response::json(200, &decision?))
}

async fn read<T: DeserializeOwned>(workspace: &Workspace, request: &mut Request) -> Result<T, ApiError> {
    Ok(parse_body(&workspace.uploads.read(request.body.take(), MAX_BODY_BYTES).await?.bytes)?)
}

async fn authorise(
    workspace: &Workspace,
    asked: &GrantRequest,
    bearer: Option<&str>,
    request_id: &str,
) -> Result<Decision, ApiError> {
    let path = DataPath::parse(&asked.path).ok_or(ApiError::UnknownRoute)?;
    let (caller, pattern, parameters, image) = if let Some(ticket) = path.ticket() {
        // A ticket stands for the path that it opens.
        let (caller, destination) = workspace.tickets.redeem(ticket)?;
        let mut parameters = vec![("runId".to_owned(), encode_component(destination.run.as_str()))];
        parameters.extend(destination.port.map(|port| ("port".to_owned(), port.to_string())));
        (caller, destination.port.map_or(TERMINAL.path, |_| PORT.path), parameters, Some(destination.image))
    } else {
        (workspace.tokens.authenticate(bearer)?, path.pattern, path.parameters, None)
    };
    let route = routes::find(&asked.method.parse().unwrap_or(Method::TRACE), pattern)?;
    caller.require(route.permission())?;
    workspace.workspaces.get(&caller)?;
    workspace.wake();

    // A port's query belongs to the server in the pod, but for `image`.
    let query = Query::parse(&asked.query);
    let image = image.or_else(|| query.text("image").map(str::to_owned));
    let (request_id, precondition, body) = (request_id.to_owned(), Precondition::default(), Upload::default());
    let call = Call { caller, request_id, own_origin: String::new(), parameters, query, precondition, body };
    let asked = Asked { workspace, head: asked, route, call: &call };
    let decide = async {
        match route.kind {
            Kind::Port => asked.port(image.as_deref(), path.rest, pattern != path.pattern).await,
            _ if !matches!(path.rest, "" | "/") => Err(ApiError::UnknownRoute),
            Kind::Output => asked.output().await,
            _ => asked.other(image.as_deref()).await,
        }
    };
    workspace.tokens.while_valid(&call.caller, Box::pin(decide)).await?
}

/// An authenticated request for a grant.
struct Asked<'a> {
    workspace: &'a Workspace,
    head: &'a GrantRequest,
    route: &'static Route,
    call: &'a Call,
}

impl Asked<'_> {
    async fn output(&self) -> Result<Decision, ApiError> {
        let Call { caller, query, .. } = self.call;
        let options = OutputOptions { is_framed: query.flag("framed")?, follows: query.flag("follow")? };
        // Frames can tell the caller about the wait. Raw bytes cannot, so their headers wait instead.
        let wait = match (options.follows, options.is_framed, self.head.seen_version) {
            (false, ..) | (true, true, None) => Duration::ZERO,
            (true, true, Some(_)) => HEARTBEAT_TIME,
            (true, false, _) => self.wait()?,
        };
        let id = self.call.parameter("jobId")?;
        let (until, call) = ((wait, self.head.seen_version), self.harness_call(Some(&id))?);
        let (job, source) = self.workspace.grants.for_output(caller, &id, until, call).await?;
        let job = serde_json::to_string(&own_view(&self.workspace.jobs, caller, &job)?).unwrap_or_default();
        match source {
            OutputSource::Harness(grant) => Ok(granted(grant, Exchange::Output { job, options })),
            OutputSource::NotStarted if options.follows && !options.is_framed => Err(ServiceError::RunNotReady.into()),
            OutputSource::NotStarted => Ok(Decision::NotStarted { job, options }),
            OutputSource::Saved => Ok(Decision::Saved),
        }
    }

    async fn port(&self, image: Option<&str>, path: &str, has_ticket: bool) -> Result<Decision, ApiError> {
        let port = self.call.parameter::<String>("port")?.parse::<NonZeroU16>();
        let port = port.map_err(|_| Invalid::at("port", "must be a whole number from 1 to 65535"))?.get();
        let pairs = self.head.query.split('&').filter(|pair| has_ticket || !pair.starts_with("image="));
        let query = pairs.collect::<Vec<_>>().join("&");
        let target =
            [if path.is_empty() { "/" } else { path }, if query.is_empty() { "" } else { "?" }, &query].concat();

        let method = if self.head.is_websocket { Method::GET } else { Method::POST };
        let call = HarnessCall::new(method, self.route.harness_path);
        let (run, wait) = (self.call.parameter("runId")?, Duration::from_secs(MAX_WAIT_SECONDS));
        let grant = self.workspace.grants.for_run(&self.call.caller, &run, image, wait, call).await?;
        Ok(granted(grant, Exchange::Port { port, target }))
    }

    async fn other(&self, image: Option<&str>) -> Result<Decision, ApiError> {
        let (grants, caller, kind, wait) = (&self.workspace.grants, &self.call.caller, self.route.kind, self.wait()?);
        let exchange = match kind {
            Kind::Terminal | Kind::Tunnel if self.head.is_websocket => Exchange::Socket,
            Kind::Terminal | Kind::Tunnel => return Err(ApiError::NotAWebSocket),
            Kind::Download => Exchange::Download,
            Kind::Upload if self.route.harness_path == FILES_PATH => Exchange::FileUpload,
            _ => Exchange::Json,
        };
        let mut grant = if self.route.path.starts_with("/jobs/") {
            let job = self.call.parameter("jobId")?;
            grants.for_job(caller, &job, wait, self.harness_call(Some(&job))?).await?
        } else {
            let (run, call): (RunId, _) = (self.call.parameter("runId")?, self.harness_call(None)?);
            grants.for_run(caller, &run, image, wait, call).await?
        };
        if grant.request.method == Method::POST {
            let media_type = if kind == Kind::Upload { "application/octet-stream" } else { "application/json" };
            grant.request.headers.push(("content-type".to_owned(), media_type.to_owned()));
        }
        Ok(granted(grant, exchange))
    }

    fn wait(&self) -> Result<Duration, Invalid> {
        Ok(Duration::from_secs(self.call.query.number("wait", 0..=MAX_WAIT_SECONDS)?.unwrap_or(MAX_WAIT_SECONDS)))
    }

    fn harness_call(&self, job: Option<&JobId>) -> Result<HarnessCall, Invalid> {
        check_query(&self.head.query)?;
        let mut parameters = Vec::new();
        for name in self.route.parameters {
            let Some(text) = self.call.query.text(name) else { continue };
            let value =
                if FLAGS.contains(name) { self.call.query.flag(name)?.to_string() } else { encode_component(text) };
            parameters.push(format!("{name}={value}"));
        }
        // The Role allows no PUT on the pod proxy.
        let method = self.route.method.clone().filter(|method| method != Method::PUT).unwrap_or(Method::POST);
        let event = audit::event_of(self.route, &self.call.query, job.cloned());
        let needs_variables = self.route.kind == Kind::Terminal;
        let resumes = self.route.kind != Kind::Tunnel && !(needs_variables && self.call.query.text("id").is_some());
        Ok(HarnessCall {
            job: job.cloned(),
            parameters,
            needs_variables,
            resumes,
            event,
            ..HarnessCall::new(method, self.route.harness_path)
        })
    }
}

/// Reading the query replaces bytes that are not UTF-8, which would name another file.
pub(super) fn check_query(query: &str) -> Result<(), Invalid> {
    let text = percent_decode_str(query).decode_utf8();
    text.map(drop).map_err(|_| Invalid::at("query", "is not percent-encoded UTF-8"))
}

pub(super) fn granted(grants::Grant { request, lease }: grants::Grant, exchange: Exchange) -> Decision {
    let host::FetchRequest { method, url, headers, binding, .. } = request;
    Decision::Granted(Grant { method: method.to_string(), url, headers, binding, lease, exchange })
}

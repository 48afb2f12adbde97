//! A job's output. In frames it starts with the job's view, and can wait for the job to start.

use std::rc::Rc;

use domain::ids::JobId;
use domain::text::encode_component;
use host::outbound::Answer;
use host::{FetchRequest, Headers, NetworkError};
use http::Method;
use protocol::frames::{Kind, MEDIA_TYPE};
use serde::Deserialize;

use super::harness::{BYTES, attachment_headers};
use super::runtime::{Content, Reply, Runtime};
use super::transfer::{Opened, Transfer};
use crate::api::data::messages::{GrantRequest, Lease, OutputOptions};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JobHead {
    job_id: JobId,
    version: u64,
}

/// Where the bytes after the gateway's own frames come from.
enum Source<R: Runtime> {
    Harness(Lease, R::Body),
    Saved(R::Body),
    /// A last frame.
    Frame(Vec<u8>),
}

impl<R: Runtime> Transfer<R> {
    /// `POST /jobs?output=true`. Once the job is stored, any failure comes as a frame, and not as a failed dispatch.
    pub(super) async fn dispatch_and_follow(self: &Rc<Self>, body: Option<R::Body>) -> Result<Reply<R>, Answer> {
        let request = FetchRequest::new(Method::POST, format!("{}?{}", self.head.path, self.head.query));
        let answer = self.read_whole(self.forward(request, body).await?).await?;
        let job = answer.text().into_owned();
        let JobHead { job_id, .. } = serde_json::from_str(&job).map_err(|_| self.unavailable("it showed no job"))?;
        let asked = GrantRequest {
            method: Method::GET.to_string(),
            path: format!("{}/{}/output", self.head.path.trim_end_matches('/'), encode_component(job_id.as_str())),
            query: "framed=true&follow=true".to_owned(),
            is_websocket: false,
            seen_version: None,
        };
        Ok(Reply { status: answer.status, ..self.stream(asked, Some(job), None, true, &Vec::new()) })
    }

    pub(super) fn before_start(self: &Rc<Self>, asked: GrantRequest, job: String, options: OutputOptions) -> Reply<R> {
        if !options.is_framed {
            return Reply { status: 200, headers: attachment_headers(BYTES, &Vec::new()), content: Content::Empty };
        }
        let end = (!options.follows).then(|| Source::Frame(Kind::End.encode(br#"{"state":"running"}"#)));
        self.stream(asked, Some(job), end, options.follows, &Vec::new())
    }

    pub(super) fn started_output(
        self: &Rc<Self>,
        asked: GrantRequest,
        job: String,
        options: OutputOptions,
        lease: Lease,
        mut reply: Reply<R>,
    ) -> Result<Reply<R>, Answer> {
        let headers = std::mem::take(&mut reply.headers);
        let source = Source::Harness(lease, self.body_of(reply)?);
        Ok(self.stream(asked, options.is_framed.then_some(job), Some(source), options.follows, &headers))
    }

    /// Frames if there is a `job`, and else raw bytes. Without a `source`, it waits for the job to start.
    fn stream(
        self: &Rc<Self>,
        asked: GrantRequest,
        job: Option<String>,
        source: Option<Source<R>>,
        follows: bool,
        harness_headers: &Headers,
    ) -> Reply<R> {
        let headers = attachment_headers(if job.is_some() { MEDIA_TYPE } else { BYTES }, harness_headers);
        let (this, (writer, body)) = (self.clone(), R::channel(None));
        self.runtime.spawn(Box::pin(async move {
            let Some(Ok(source)) = this.while_connected(this.write_start(&writer, &asked, job, source)).await else {
                return;
            };
            if this.write_rest(&writer, &asked, source, follows).await {
                R::close(writer).await;
            }
        }));
        Reply { status: 200, headers, content: Content::Body(body) }
    }

    /// Writes the job's view, and again at each change until there is a source.
    async fn write_start(
        &self,
        writer: &R::Writer,
        asked: &GrantRequest,
        job: Option<String>,
        mut source: Option<Source<R>>,
    ) -> Result<Source<R>, NetworkError> {
        let (mut latest, mut written) = (job, None);
        loop {
            match latest.filter(|job| Some(job) != written.as_ref()) {
                Some(job) => R::write(writer, &Kind::Job.encode(written.insert(job).as_bytes())).await?,
                None if source.is_none() => R::write(writer, &Kind::Heartbeat.encode(&[])).await?,
                None => {}
            }
            if let Some(source) = source {
                return Ok(source);
            }
            let seen = written.as_deref().and_then(|job| serde_json::from_str::<JobHead>(job).ok());
            let asked = GrantRequest { seen_version: seen.map(|job| job.version), ..asked.clone() };
            let failed = |refusal: Answer| (None, Some(Source::Frame(Kind::Error.encode(&refusal.body))));
            (latest, source) = self.next_change(&asked).await.unwrap_or_else(failed);
        }
    }

    /// The job's view, and its output once there is any.
    async fn next_change(&self, asked: &GrantRequest) -> Result<(Option<String>, Option<Source<R>>), Answer> {
        Ok(match self.open(asked, None).await? {
            Opened::NotStarted { job, .. } => (Some(job), None),
            Opened::Saved(reply) => (None, Some(Source::Saved(self.body_of(reply)?))),
            Opened::Harness(grant, reply) => {
                (grant.exchange.into_job(), Some(Source::Harness(grant.lease, self.body_of(reply)?)))
            }
        })
    }

    /// Returns whether all was written. Nothing may follow a harness's frames, as the last one may be cut.
    async fn write_rest(&self, writer: &R::Writer, asked: &GrantRequest, source: Source<R>, follows: bool) -> bool {
        match source {
            Source::Frame(frame) => R::write(writer, &frame).await.is_ok(),
            Source::Saved(body) => R::pipe(writer, body).await.is_ok(),
            Source::Harness(lease, body) => {
                let is_whole = self.pipe(&lease, body, writer).await;
                // The object has the job's end by the time that the response closes. A caller may leave at the End frame.
                if follows {
                    let job = asked.path.trim_end_matches('/').strip_suffix("/output").unwrap_or_default();
                    self.forward(FetchRequest::new(Method::GET, format!("{job}?maxBytes=1")), None).await.ok();
                }
                is_whole
            }
        }
    }
}

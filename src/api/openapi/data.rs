//! Output, input, files, terminals, ports and tickets.

#![expect(dead_code, reason = "the harness reads and writes these bodies, and the gateway only pipes them")]

use domain::time::Timestamp;
use protocol::frames::MEDIA_TYPE;
use schemars::JsonSchema;
use serde_json::json;

use super::jobs::{flag, number, text};
use super::operation::{BYTES, Operation, operation};
use crate::api::data::routes::ROUTES;
use crate::api::jobs::{MAX_VERSION, MAX_WAIT_SECONDS};
use crate::api::tickets::Ticket;
use crate::service::tickets::NewTicket;

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct FileEntry {
    name: String,
    /// Absolute.
    path: String,
    r#type: FileType,
    size: u64,
    /// The permission bits.
    mode: u32,
    modified_at: Timestamp,
    /// Of a symlink.
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<String>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "lowercase")]
enum FileType {
    File,
    Directory,
    Symlink,
    Other,
}

#[derive(JsonSchema)]
#[serde(untagged)]
enum FileWritten {
    Whole(FileEntry),
    /// Before the last part: where the next one starts.
    Part {
        offset: u64,
    },
}

#[derive(JsonSchema)]
struct FileList {
    entries: Vec<FileEntry>,
    /// There are more than the 100,000 that are listed.
    truncated: bool,
}

#[derive(JsonSchema)]
struct FilePaths {
    /// At most 20,000.
    paths: Vec<String>,
}

#[derive(JsonSchema)]
struct FileStats {
    /// In the order asked for, with null for a path that does not exist.
    entries: Vec<Option<FileEntry>>,
}

#[derive(JsonSchema)]
struct Unpacked {
    entries: u64,
}

#[derive(JsonSchema)]
struct InputWritten {
    /// How many bytes the job has been given in all.
    offset: u64,
    closed: bool,
}

#[derive(JsonSchema)]
struct NewSignal {
    signal: Signal,
}

#[derive(JsonSchema)]
#[serde(untagged)]
enum Signal {
    /// Such as `SIGINT` or `INT`.
    Name(String),
    Number(u8),
}

#[derive(JsonSchema)]
struct Nothing {}

impl Operation {
    fn calls_harness(self) -> Self {
        self.fails(
            409,
            "The run or the job has ended, the harness lacks this route, or the path or the offset does not suit it.",
        )
        .fails(429, "The harness is at a limit, such as that of connections or terminals.")
        .fails(502, "The harness, or the server in the pod, could not be reached.")
        .fails(503, "The pod or the job is still starting, or a setting of the deployment is wrong.")
    }

    fn waits_for_start(self) -> Self {
        let description = "Seconds to wait for the pod or the job to start. 55 by default.";
        self.query("wait", &number(0, MAX_WAIT_SECONDS), description).calls_harness()
    }

    fn in_pod(self) -> Self {
        self.query("image", &text(), "The image variant whose pod to use. Defaults to `default`.").waits_for_start()
    }

    fn at_path(self) -> Self {
        self.query("path", &text(), "A relative path starts at the jobs' working directory.").in_pod()
    }

    fn writes(self) -> Self {
        self.fails(507, "The pod's disk is full.")
    }

    fn has_mode(self) -> Self {
        self.query("mode", &text(), "The permission bits, in octal.").writes()
    }

    fn has_window(self) -> Self {
        self.query(
            "window",
            &bytes(),
            "Turns on flow control: each side pauses while this many of its bytes are unacknowledged.",
        )
    }
}

fn bytes() -> serde_json::Value {
    number(0, MAX_VERSION)
}

pub fn operations() -> Vec<Operation> {
    [of_jobs(), files(), connections()].into_iter().flatten().collect()
}

fn of_jobs() -> Vec<Operation> {
    vec![
        operation("GET /jobs/{jobId}/output", "getOutput", "Read a job's output")
            .about("`X-Dropped-Bytes` says how many bytes from `offset` on are gone. docs/data.md has the frames.")
            .query("stream", &json!({ "enum": ["stdout", "stderr", "both"] }), "Defaults to both, in order of arrival.")
            .query("offset", &bytes(), "Starts after this many bytes of the chosen stream.")
            .query("follow", &flag(), "Streams until the job ends.")
            .query("framed", &flag(), "Keeps the streams apart, and ends with the job's result.")
            .waits_for_start()
            .answers_bytes(200, BYTES, "The bytes, or their frames.")
            .also_as(&[200], MEDIA_TYPE),
        operation("POST /jobs/{jobId}/stdin", "writeStdin", "Write to a job's standard input")
            .about("The job's spec must have `stdin: true`.")
            .query(
                "offset",
                &bytes(),
                "The body's byte offset in the input. Bytes that the job already got are skipped, so a retry is safe.",
            )
            .query("close", &flag(), "Ends the input after the body.")
            .waits_for_start()
            .takes_bytes()
            .answers::<InputWritten>(200, "The job has the bytes."),
        operation("POST /jobs/{jobId}/signal", "signalJob", "Signal a job's processes")
            .waits_for_start()
            .takes::<NewSignal>()
            .answers::<Nothing>(200, "It was sent."),
    ]
}

fn files() -> Vec<Operation> {
    vec![
        operation("GET /runs/{runId}/files", "readFile", "Read a file")
            .at_path()
            .parameter(json!({ "in": "header", "name": "Range", "schema": text() }))
            .answers_bytes(200, BYTES, "The file.")
            .answers_bytes(206, BYTES, "The range.")
            .fails(416, "The range lies outside the file."),
        operation("PUT /runs/{runId}/files", "writeFile", "Write a file")
            .about("Parent folders are created. The write is atomic.")
            .at_path()
            .has_mode()
            .query("size", &bytes(), "The body's length, which is checked. Defaults to `Content-Length`.")
            .query("upload", &text(), "For a file in parts: an id of the caller's choice.")
            .query("offset", &bytes(), "The part's byte offset in the file. Sending a part again overwrites it.")
            .query("last", &flag(), "Puts the file in place after this part.")
            .takes_bytes()
            .answers::<FileWritten>(200, "The file, or the part, is written."),
        operation("DELETE /runs/{runId}/files", "deleteFile", "Delete a file or a folder")
            .at_path()
            .query("recursive", &flag(), "Also deletes a folder that is not empty.")
            .answers::<Nothing>(200, "It is gone."),
        operation("GET /runs/{runId}/files/list", "listFiles", "List a folder")
            .at_path()
            .query("depth", &number(1, u32::MAX.into()), "How many levels to list. 1 by default.")
            .answers::<FileList>(200, "Sorted. Symlinks are not followed."),
        operation("GET /runs/{runId}/files/stat", "statFile", "Describe a path")
            .at_path()
            .answers::<FileEntry>(200, "What is there."),
        operation("POST /runs/{runId}/files/stat", "statFiles", "Describe many paths")
            .in_pod()
            .takes::<FilePaths>()
            .answers::<FileStats>(200, "What is there."),
        operation("POST /runs/{runId}/files/mkdir", "makeFolder", "Make a folder")
            .at_path()
            .has_mode()
            .answers::<FileEntry>(200, "The folder."),
        operation("POST /runs/{runId}/files/move", "moveFile", "Move a file or a folder")
            .at_path()
            .query("to", &text(), "Its new path.")
            .writes()
            .answers::<FileEntry>(200, "What is at the new path."),
        operation("GET /runs/{runId}/archive", "readArchive", "Read a folder as tar")
            .about("The pod chooses the names in the archive, so check them before you unpack it.")
            .at_path()
            .query("gzip", &flag(), "Compresses it.")
            .answers_bytes(200, BYTES, "The folder's contents, or the one file."),
        operation("PUT /runs/{runId}/archive", "writeArchive", "Unpack tar into a folder")
            .at_path()
            .query("gzip", &flag(), "The body is compressed. This is also known by its first bytes.")
            .writes()
            .takes_bytes()
            .answers::<Unpacked>(200, "How many entries were unpacked."),
    ]
}

fn connections() -> Vec<Operation> {
    vec![
        operation("GET /runs/{runId}/terminal", "openTerminal", "Open a terminal")
            .in_pod()
            .query("id", &text(), "Attaches to this terminal again.")
            .query("offset", &bytes(), "With `id`: how much of its output the caller has.")
            .query("cols", &number(1, 65535), "Its width.")
            .query("rows", &number(1, 65535), "Its height.")
            .query("term", &text(), "The value of `TERM`.")
            .query("cwd", &text(), "The working directory.")
            .query("command", &text(), "A JSON array. Defaults to the user's shell.")
            .has_window()
            .answers_websocket("A WebSocket. docs/data.md has its messages."),
        operation("GET /runs/{runId}/tunnel", "openTunnel", "Open a TCP connection to a port in the pod")
            .in_pod()
            .required_query("port", &number(1, 65535))
            .has_window()
            .answers_websocket("A WebSocket. docs/data.md has its messages."),
        operation("GET /runs/{runId}/ports/{port}", "callPort", "Call a server in the pod")
            .about("Any method, any path below this one and any query go to the server, as does a WebSocket.")
            .query("image", &text(), "The image variant whose pod to use. The server does not get this parameter.")
            .calls_harness()
            .answers_bytes(200, "*/*", "The server's answer, with its own status, in a CSP sandbox."),
        operation("POST /runs/{runId}/tickets", "createTicket", "Make a link to a terminal or a port")
            .about("For a browser, which cannot set headers. It stops working with its token, or when the pod ends.")
            .takes::<NewTicket>()
            .example(json!({ "port": 3000 }))
            .answers::<Ticket>(201, "The link.")
            .fails(409, "The run has ended, or its pod is lost."),
        operation("GET /tickets/{ticket}", "useTicket", "Open a ticket's terminal or port")
            .about("Accepts the same parameters as the terminal's or the port's own route.")
            .calls_harness()
            .answers_websocket("A WebSocket to the terminal, or to the server.")
            .answers_bytes(200, "*/*", "The server's answer, with its own status, in a CSP sandbox.")
            .fails(401, "The ticket is damaged or has expired, or its token or its pod is no longer there."),
    ]
}

#[test]
fn every_parameter_that_is_passed_on_is_described() {
    let document = super::document();
    for route in ROUTES {
        let method = route.method.clone().unwrap_or_default().as_str().to_lowercase();
        let described = &document["paths"][format!("{}{}", super::WORKSPACE, route.path)][method]["parameters"];
        let in_query = described.as_array().unwrap().iter().filter(|it| it["in"] == "query");
        let mut names: Vec<_> = in_query.map(|it| it["name"].as_str().unwrap()).collect();
        names.retain(|name| !["image", "wait"].contains(name));
        assert_eq!(names, route.parameters, "{}", route.path);
    }
}

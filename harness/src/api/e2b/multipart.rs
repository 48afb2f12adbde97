//! Reads `multipart/form-data` on a thread that may block.
//!
//! multer buffers all that its stream has ready, which for a blocking source is the whole body. So it is given a chunk
//! only when it cannot go on without one.

use std::io::{self, BufRead};
use std::pin::pin;
use std::sync::mpsc::{self, Sender};
use std::task::Poll;

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use multer::Field;

use crate::api::body;

/// multer has no limit of its own for a preamble or a part's headers.
const MAX_HEADER_BYTES: usize = 32 << 10;

pub struct Multipart<R> {
    parser: multer::Multipart<'static>,
    feed: Feed<R>,
}

impl<R: BufRead> Multipart<R> {
    pub fn new(source: R, boundary: String) -> Self {
        let (sender, chunks) = mpsc::channel();
        let chunks = stream::poll_fn(move |_| chunks.try_recv().map_or(Poll::Pending, |it| Poll::Ready(Some(it))));
        Self { parser: multer::Multipart::new(chunks, boundary), feed: Feed { source, sender } }
    }

    /// The name and the content of the next part called `file`. The content must be read to its end.
    pub fn next_file(&mut self) -> io::Result<Option<(String, impl BufRead)>> {
        while let Some(mut field) = self.feed.run(self.parser.next_field(), MAX_HEADER_BYTES)? {
            if field.name() == Some("file") {
                return Ok(Some((file_name(&field), body::from_chunks(move || self.feed.chunk_of(&mut field)))));
            }
            while self.feed.chunk_of(&mut field)?.is_some() {}
        }
        // Read to its end, so that the connection can be used again.
        io::copy(&mut self.feed.source, &mut io::sink()).map(|_| None)
    }
}

struct Feed<R> {
    source: R,
    sender: Sender<io::Result<Bytes>>,
}

impl<R: BufRead> Feed<R> {
    fn chunk_of(&mut self, field: &mut Field) -> io::Result<Option<Bytes>> {
        self.run(field.chunk(), usize::MAX)
    }

    /// Feeds the parser until the step is done. It fails if `limit` bytes were not enough.
    fn run<T>(&mut self, step: impl Future<Output = multer::Result<T>>, limit: usize) -> io::Result<T> {
        let (mut step, mut fed) = (pin!(step), 0);
        loop {
            if let Some(result) = step.as_mut().now_or_never() {
                return result.map_err(io::Error::other);
            } else if fed > limit {
                return Err(io::Error::other("a part's headers are too long"));
            }
            let chunk = Bytes::copy_from_slice(self.source.fill_buf()?);
            if chunk.is_empty() {
                return Err(io::Error::other("its last boundary is missing"));
            }
            self.source.consume(chunk.len());
            fed += chunk.len();
            self.sender.send(Ok(chunk)).ok();
        }
    }
}

/// Both SDKs escape quotes and line breaks as a browser does. Python's also doubles each backslash.
fn file_name(field: &Field) -> String {
    let name = field.file_name().unwrap_or_default();
    name.replace("%22", "\"").replace("%0D", "\r").replace("%0A", "\n").replace(r"\\", r"\")
}

#[cfg(test)]
mod tests {
    use std::io::{BufReader, Read};

    use super::*;

    const BODY: &str = "preamble\r\n--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a;name=é/%22\\\\\\x\"\r\n\
        Content-Type: text/plain\r\n\r\none\r\n--\r\n-b\r\n--b\r\ncontent-disposition: form-data; name=other\r\n\r\nskipped\r\n\
        --b\r\ncontent-disposition: form-data; name=file\r\n\r\n\r\n--b--";

    fn files(body: impl Read, chunk_bytes: usize) -> io::Result<Vec<(String, String)>> {
        let (mut form, mut files) =
            (Multipart::new(BufReader::with_capacity(chunk_bytes, body), "b".into()), Vec::new());
        while let Some((name, content)) = form.next_file()? {
            files.push((name, io::read_to_string(content)?));
        }
        Ok(files)
    }

    #[test]
    fn any_chunking_gives_the_same_files() {
        let expected = [("a;name=é/\"\\\\x".to_owned(), "one\r\n--\r\n-b".to_owned()), (String::new(), String::new())];
        for chunk_bytes in 1..=BODY.len() {
            assert_eq!(files(BODY.as_bytes(), chunk_bytes).unwrap(), expected, "{chunk_bytes}");
        }
    }

    #[test]
    fn a_body_that_is_cut_anywhere_is_an_error() {
        for size in 0..BODY.len() {
            assert!(files(&BODY.as_bytes()[..size], 7).is_err(), "{size}");
        }
    }

    #[test]
    fn the_body_is_read_only_as_far_as_it_is_used() {
        let body = "--b\r\ncontent-disposition: form-data; name=file\r\n\r\nx\r\n".repeat(1000);
        let mut source = BufReader::with_capacity(1024, body.as_bytes());
        let mut form = Multipart::new(&mut source, "b".into());
        for _ in 0..10 {
            assert_eq!(io::read_to_string(form.next_file().unwrap().unwrap().1).unwrap(), "x");
        }
        assert_eq!(source.get_ref().len(), body.len() - 1024);
    }

    #[test]
    fn endless_headers_are_an_error() {
        let error = files(b"--b\r\n".chain(io::repeat(b'x')), 1024).unwrap_err();
        assert_eq!(error.to_string(), "a part's headers are too long");
    }
}

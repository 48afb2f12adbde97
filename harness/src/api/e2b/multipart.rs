//! Reads `multipart/form-data` as it arrives, and holds one chunk of it however many parts there are.

use std::io::{self, BufRead, Read};

use bytes::{Buf, BytesMut};
use memchr::memmem::{self, Finder};

const MAX_HEADER_BYTES: usize = 32 << 10;

#[derive(Debug, PartialEq)]
pub struct Part {
    pub name: Option<String>,
    pub filename: Option<String>,
}

/// Reading gives the content of the current part.
pub struct Multipart<R> {
    source: R,
    delimiter: Finder<'static>,
    buffer: BytesMut,
}

impl<R: BufRead> Multipart<R> {
    pub fn new(source: R, boundary: &str) -> Self {
        // With this start, the first boundary looks like the others.
        Self { source, delimiter: Finder::new(&format!("\r\n--{boundary}")).into_owned(), buffer: "\r\n".into() }
    }

    /// Skips what is left of the current part. Call it no more once it has returned nothing.
    pub fn next_part(&mut self) -> io::Result<Option<Part>> {
        io::copy(self, &mut io::sink())?;
        self.buffer.advance(self.delimiter.needle().len());
        let size = loop {
            if self.buffer.starts_with(b"--") {
                // Read to its end, so that the connection can be used again.
                return io::copy(&mut self.source, &mut io::sink()).map(|_| None);
            }
            match memmem::find(&self.buffer, b"\r\n\r\n") {
                Some(place) => break place + 4,
                None if self.buffer.len() > MAX_HEADER_BYTES => {
                    return Err(io::Error::other("a part's headers are too long"));
                }
                None => self.read_more()?,
            }
        };
        let headers = self.buffer.split_to(size);
        let headers = str::from_utf8(&headers).map_err(|_| io::Error::other("a part's headers are not UTF-8"))?;
        let mut headers = headers.split("\r\n").filter_map(|line| line.split_once(':'));
        let disposition =
            headers.find(|(name, _)| name.eq_ignore_ascii_case("content-disposition")).unwrap_or_default().1;
        // The three escapes that a form has.
        let unescape = |name: String| name.replace("%22", "\"").replace("%0D", "\r").replace("%0A", "\n");
        Ok(Some(Part {
            name: parameter(disposition, "name"),
            filename: parameter(disposition, "filename").map(unescape),
        }))
    }

    fn read_more(&mut self) -> io::Result<()> {
        let chunk @ [_, ..] = self.source.fill_buf()? else {
            return Err(io::Error::other("its last boundary is missing"));
        };
        self.buffer.extend_from_slice(chunk);
        let size = chunk.len();
        self.source.consume(size);
        Ok(())
    }
}

impl<R: BufRead> BufRead for Multipart<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let size = loop {
            // The end of the buffer may be the start of a delimiter.
            let certain = self.buffer.len().saturating_sub(self.delimiter.needle().len());
            match self.delimiter.find(&self.buffer) {
                Some(place) => break place,
                None if certain > 0 => break certain,
                None => self.read_more()?,
            }
        };
        Ok(self.buffer.get(..size).unwrap_or_default())
    }

    fn consume(&mut self, size: usize) {
        self.buffer.advance(size);
    }
}

impl<R: BufRead> Read for Multipart<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = self.fill_buf()?.read(buffer)?;
        self.consume(size);
        Ok(size)
    }
}

/// A parameter of a header such as `form-data; name="file"`.
pub fn parameter(header: &str, wanted: &str) -> Option<String> {
    let mut rest = header.split_once(';')?.1;
    loop {
        let (name, after) = rest.split_once('=')?;
        let value;
        (value, rest) = if let Some(quoted) = after.strip_prefix('"') {
            unquote(quoted)?
        } else {
            let (value, rest) = after.split_once(';').unwrap_or((after, ""));
            (value.trim().to_owned(), rest)
        };
        if name.trim_matches([';', ' ', '\t']).eq_ignore_ascii_case(wanted) {
            return Some(value);
        }
    }
}

/// The text up to the closing quote, and what follows. Python's clients double a backslash, and JavaScript's do not.
fn unquote(text: &str) -> Option<(String, &str)> {
    let (mut value, mut chars) = (String::new(), text.chars());
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' if chars.as_str().starts_with(['\\', '"']) => value.push(chars.next()?),
            other => value.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use super::*;

    const BODY: &str = "preamble\r\n--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a;name=é/%22\\\\\\x\"\r\n\
        Content-Type: text/plain\r\n\r\none\r\n--\r\n-b\r\n--b\r\ncontent-disposition: form-data; name=other\r\n\r\n\r\n--b--";

    fn parts(body: &[u8], chunk_bytes: usize) -> io::Result<Vec<(Part, String)>> {
        let (mut multipart, mut parts) = (Multipart::new(BufReader::with_capacity(chunk_bytes, body), "b"), Vec::new());
        while let Some(part) = multipart.next_part()? {
            parts.push((part, io::read_to_string(&mut multipart)?));
        }
        Ok(parts)
    }

    #[test]
    fn any_chunking_gives_the_same_parts() {
        let file = Part { name: Some("file".into()), filename: Some("a;name=é/\"\\\\x".into()) };
        let other = Part { name: Some("other".into()), filename: None };
        let expected = [(file, "one\r\n--\r\n-b".to_owned()), (other, String::new())];
        for chunk_bytes in 1..=BODY.len() {
            assert_eq!(parts(BODY.as_bytes(), chunk_bytes).unwrap(), expected, "{chunk_bytes}");
        }
    }

    #[test]
    fn a_body_that_is_cut_anywhere_is_an_error() {
        for size in 0..BODY.len() {
            assert!(parts(&BODY.as_bytes()[..size], 7).is_err(), "{size}");
        }
    }
}

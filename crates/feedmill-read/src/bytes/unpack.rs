//! Removes layers of compression and archiving. They are recognised by content, and not by file name.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use feedmill_model::{Code, Error, Size};
use feedmill_spool::{Spool, SpoolDir};
use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};

use super::read_ahead::ReadAhead;
use super::stream::{Stream, decode_error, read_full};
use super::{Body, unzip};
use crate::Result;
use crate::error::not_a_feed;

const MAX_LAYERS: usize = 5;
const HEAD: usize = 512;
/// A smaller body is decompressed on the reading thread, since starting another would cost more than it
/// saves.
const READ_AHEAD_FROM: u64 = 256 << 10;
/// Allows a zstd window of 128 MiB, which is what `zstd --long` uses.
const ZSTD_WINDOW_LOG: u32 = 27;

/// A body and what is needed to unpack it.
pub struct Unpacker {
    pub body: Body,
    pub content_encoding: Option<String>,
    pub limit: u64,
    pub spool: SpoolDir,
}

impl Unpacker {
    /// Returns the innermost bytes and the names of the layers around them, outermost first.
    pub fn open(&self) -> Result<(Stream, Vec<&'static str>)> {
        let header = self.content_encoding.as_deref().unwrap_or_default().to_ascii_lowercase();
        let mut codings = header.rsplit(',').map(str::trim).filter(|coding| *coding != "identity");
        let mut stream: Stream = Box::new(self.body.clone());
        let mut layers = Vec::new();
        loop {
            let mut head = vec![0; HEAD];
            let length = read_full(&mut stream, &mut head).map_err(decode_error)?;
            head.truncate(length);
            let layer = layer(&head, codings.next())?;
            stream = Box::new(Limited { input: Cursor::new(head).chain(stream), limit: self.limit, read: 0 });
            let Some(layer) = layer else { break };
            if layers.len() == MAX_LAYERS {
                return Err(Error::new(Code::TooDeep, format!("the body is packed over {MAX_LAYERS} times"))
                    .hint("publish the feed compressed once"));
            }
            stream = match layer {
                "zip" if layers.is_empty() => unzip::open(self.body.clone())?,
                "zip" => unzip::open(seekable(stream, &self.spool)?)?,
                _ => decoder(layer, BufReader::with_capacity(32 << 10, stream)).map_err(decode_error)?,
            };
            layers.push(layer);
        }
        if self.body.size >= READ_AHEAD_FROM && layers.last().is_some_and(|layer| *layer != "zip") {
            stream = Box::new(ReadAhead::spawn(move |producer| producer.copy(stream)).map_err(decode_error)?);
        }
        Ok((stream, layers))
    }
}

/// Names the outermost layer of `head`, or fails if it is a known kind of file that is not a feed.
///
/// Brotli and deflate have no signature, so they need `coding` from the Content-Encoding header. Servers get
/// that header wrong, so it is ignored if the bytes are already text.
pub fn layer(head: &[u8], coding: Option<&str>) -> Result<Option<&'static str>> {
    let is_text = || {
        let has_controls = head.iter().any(|byte| *byte < b' ' && !byte.is_ascii_whitespace());
        !has_controls && str::from_utf8(head).map_or_else(|error| error.error_len().is_none(), |_| true)
    };
    let refuse = |what: &str, hint: &str| Err(not_a_feed(what, hint));
    let link = "check that the URL leads to the feed itself";
    Ok(Some(match (head, coding) {
        ([0x1f, 0x8b, ..], _) => "gzip",
        ([0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..], _) => "zstd",
        ([b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..], _) => "bzip2",
        ([b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..], _) => "zip",
        (_, Some("br")) if !is_text() => "brotli",
        ([a, b, ..], Some("deflate"))
            if a & 15 == 8 && u16::from_be_bytes([*a, *b]) % 31 == 0 && !is_text() =>
        {
            "zlib"
        }
        (_, Some("deflate")) if !is_text() => "deflate",
        ([0xd0, 0xcf, 0x11, 0xe0, ..], _) => return refuse("an Excel spreadsheet", "save it as CSV"),
        ([b'%', b'P', b'D', b'F', ..], _) => return refuse("a PDF document", link),
        ([0x89, b'P', b'N', b'G', ..], _) => return refuse("a PNG image", link),
        ([0xff, 0xd8, 0xff, ..], _) => return refuse("a JPEG image", link),
        ([b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..], _) => return refuse("a GIF image", link),
        ([b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..], _) => {
            return refuse("a WebP image", link);
        }
        ([b'I', b'D', b'3', 2..=4, ..], _) => return refuse("an MP3 file", link),
        ([0xfd, b'7', b'z', b'X', b'Z', ..], _) => return refuse("an xz archive", REPACK),
        ([b'7', b'z', 0xbc, 0xaf, ..], _) => return refuse("a 7z archive", REPACK),
        ([b'R', b'a', b'r', b'!', 0x1a, ..], _) => return refuse("a RAR archive", REPACK),
        _ if matches!(head.get(257..263), Some(b"ustar\0" | b"ustar ")) && head.contains(&0) => {
            return refuse("a tar archive", REPACK);
        }
        _ => return Ok(None),
    }))
}

const REPACK: &str = "publish the feed plain, or as gzip, zip, zstd or bzip2";

fn decoder(layer: &str, input: BufReader<Stream>) -> io::Result<Stream> {
    Ok(match layer {
        "gzip" => Box::new(GzipMembers(Some(GzDecoder::new(input)))),
        "bzip2" => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        "brotli" => Box::new(brotli_decompressor::Decompressor::new(input, 32 << 10)),
        "zlib" => Box::new(ZlibDecoder::new(input)),
        "deflate" => Box::new(DeflateDecoder::new(input)),
        _ => {
            let mut decoder = zstd::Decoder::with_buffer(input)?;
            decoder.window_log_max(ZSTD_WINDOW_LOG)?;
            Box::new(decoder)
        }
    })
}

/// Copies a stream into a spool, because a zip archive is read from its end.
fn seekable(mut stream: Stream, dir: &SpoolDir) -> Result<Body> {
    let (mut spool, mut buffer) = (Spool::new(dir), vec![0; 64 << 10]);
    loop {
        match read_full(&mut stream, &mut buffer).map_err(decode_error)? {
            0 => return spool.into_part().map(|part| Body::new(part.data, part.bytes)),
            length => spool.append(&buffer[..length])?,
        };
    }
}

/// Reads every member of a gzip file. Unlike flate2's `MultiGzDecoder`, it accepts the trailing zeros and
/// white space that scripts leave behind.
struct GzipMembers(Option<GzDecoder<BufReader<Stream>>>);

impl Read for GzipMembers {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let length = member.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            let input = member.get_mut();
            while input.fill_buf()?.first().is_some_and(|byte| *byte == 0 || byte.is_ascii_whitespace()) {
                input.consume(1);
            }
            let has_more = !input.fill_buf()?.is_empty();
            self.0 = self.0.take().filter(|_| has_more).map(|member| GzDecoder::new(member.into_inner()));
        }
        Ok(0)
    }
}

struct Limited<R> {
    input: R,
    limit: u64,
    read: u64,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        self.read += length as u64;
        if self.read > self.limit {
            let message = format!("the unpacked body is larger than {}", Size(self.limit));
            return Err(io::Error::other(
                Error::new(Code::TooLarge, message).hint("raise `max_decoded_size`"),
            ));
        }
        Ok(length)
    }
}

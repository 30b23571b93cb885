//! Removes layers of compression and archiving. They are recognised by content, and not by file name.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use std::sync::Arc;

use feedmill_model::{Code, Error, Size};
use feedmill_spool::{Spool, SpoolDir};
use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};

use super::Body;
use super::gauge::{Gauge, GaugedInput, GaugedOutput};
use super::read_ahead::{MAX_BYTES_AHEAD, ReadAhead};
use super::stream::{Stream, decode_error, read_full};
use super::unzip::{self, Member, Workbook};
use super::zstd_frames::ZstdFrames;
use crate::Result;
use crate::error::not_a_feed;

/// What a thread that unpacks ahead holds from its start.
const THREAD_BYTES: u64 = 256 << 10;
/// How many times its output so far such a thread may have buffered.
const AHEAD_FACTOR: u64 = 16;
const MAX_LAYERS: usize = 5;
const HEAD: usize = 512;
const COPY_BYTES: usize = 64 << 10;
/// A smaller body is decompressed on the reading thread, since starting another would cost more than it
/// saves.
const READ_AHEAD_FROM: u64 = 256 << 10;

/// A body and what is needed to unpack it.
#[derive(Clone)]
pub struct Unpacker {
    pub body: Body,
    pub content_encoding: Option<String>,
    pub limit: u64,
    pub spool: SpoolDir,
}

/// The layers around a body's text.
#[derive(Default)]
pub struct Layers {
    /// Their names, outermost first.
    pub names: Vec<&'static str>,
    gauges: Vec<Arc<Gauge>>,
    /// The gauge of each layer that is unpacked on a thread of its own.
    threads: Vec<Arc<Gauge>>,
    /// The memory of the zip archives that are open.
    archives: u64,
    /// The innermost zip archive, if it had to be unpacked before it could be read.
    spooled: Option<Body>,
    /// The innermost file, if it is a workbook. There is no text then.
    pub workbook: Option<Workbook>,
}

impl Layers {
    /// The memory of the decoders once they have given `more` bytes.
    pub fn memory(&self, more: u64) -> u64 {
        // A thread that has filled its first buffer may fill all the others at any moment.
        let ahead = |gauge: &Arc<Gauge>| THREAD_BYTES + MAX_BYTES_AHEAD.min(AHEAD_FACTOR * gauge.produced());
        let ahead: u64 = self.threads.iter().map(ahead).sum();
        self.archives + ahead + self.gauges.iter().map(|gauge| gauge.memory(more + ahead)).sum::<u64>()
    }

    /// The share of `body` that gave the first `bytes` bytes of its text.
    pub fn share(&self, body: &Body, bytes: u64) -> f64 {
        let body = self.spooled.as_ref().unwrap_or(body);
        let produced = self.gauges.last().map_or(body.consumed(), |gauge| gauge.produced());
        body.consumed() as f64 / body.size.max(1) as f64 * bytes as f64 / produced.max(1) as f64
    }
}

/// The codings in a `Content-Encoding` header, the outermost first.
pub fn codings(header: Option<&str>) -> impl Iterator<Item = String> {
    let codings = header.unwrap_or_default().rsplit(',').map(|coding| coding.trim().to_ascii_lowercase());
    codings.filter(|coding| coding != "identity")
}

impl Unpacker {
    /// The rest of a body that has no layers.
    pub fn plain_from(&self, offset: u64) -> impl Read + Send + use<> {
        Limited { input: self.body.moved_to(offset), limit: self.limit, read: offset }
    }

    /// Returns the zip archive that the body is, and whether it is that as it stands or under one layer of compression.
    pub fn open_to_archive(&self) -> Result<Option<(Stream, bool)>> {
        let coding = codings(self.content_encoding.as_deref()).next();
        let mut stream: Stream = Box::new(self.body.clone());
        for is_bare in [true, false] {
            let mut head = vec![0; HEAD];
            let length = read_full(&mut stream, &mut head).map_err(decode_error)?;
            head.truncate(length);
            let layer = layer(&head, coding.as_deref().filter(|_| is_bare))?;
            let gauge = Gauge::new(layer.unwrap_or_default(), &head);
            stream = Box::new(Limited { input: Cursor::new(head).chain(stream), limit: self.limit, read: 0 });
            stream = match layer {
                Some("zip") => return Ok(Some((stream, is_bare))),
                None | Some("xls") => break,
                Some(layer) => decoder(layer, BufReader::new(stream), &gauge).map_err(decode_error)?,
            };
        }
        Ok(None)
    }

    /// Returns the innermost bytes and the layers around them. Before each read, `on_read` is told the memory
    /// that unpacking takes and how much it has unpacked, and may stop it.
    pub fn open(&self, on_read: &dyn Fn(u64, u64) -> Result<()>) -> Result<(Stream, Layers)> {
        let mut codings = codings(self.content_encoding.as_deref());
        let mut stream: Stream = Box::new(self.body.clone());
        let mut layers = Layers::default();
        loop {
            on_read(layers.memory(HEAD as u64), 0)?;
            let mut head = vec![0; HEAD];
            let length = read_full(&mut stream, &mut head).map_err(decode_error)?;
            head.truncate(length);
            let layer = layer(&head, codings.next().as_deref())?;
            let gauge = Gauge::new(layer.unwrap_or_default(), &head);
            stream = Box::new(Limited { input: Cursor::new(head).chain(stream), limit: self.limit, read: 0 });
            let Some(layer) = layer else { break };
            if layers.names.len() == MAX_LAYERS {
                return Err(Error::new(Code::TooDeep, format!("the body is packed over {MAX_LAYERS} times"))
                    .hint("publish the feed compressed once"));
            }
            if layer == "zip" || layer == "xls" {
                let body = match layers.names.is_empty() {
                    true => self.body.clone(),
                    false => {
                        let held = |bytes: u64| {
                            layers.memory(COPY_BYTES as u64)
                                + Spool::memory(bytes as usize + COPY_BYTES) as u64
                        };
                        let body = seekable(stream, &self.spool, &|bytes| on_read(held(bytes), bytes))?;
                        let archives = Spool::memory(body.size as usize) as u64;
                        layers = Layers {
                            names: layers.names,
                            archives,
                            spooled: Some(body.clone()),
                            ..Layers::default()
                        };
                        body
                    }
                };
                let member = if layer == "zip" {
                    unzip::open(body, gauge.clone())?
                } else {
                    Member::Workbook(Workbook::Xls(body))
                };
                stream = match member {
                    Member::File(stream) => stream,
                    Member::Workbook(workbook) => {
                        return Ok((Box::new(io::empty()), Layers { workbook: Some(workbook), ..layers }));
                    }
                };
                layers.threads.push(gauge.clone());
            } else {
                let input: Stream = Box::new(GaugedInput(stream, gauge.clone()));
                let decoder = decoder(layer, BufReader::with_capacity(32 << 10, input), &gauge);
                stream = Box::new(GaugedOutput(decoder.map_err(decode_error)?, gauge.clone()));
            }
            layers.names.push(layer);
            layers.gauges.push(gauge);
        }
        if self.body.size >= READ_AHEAD_FROM && layers.names.last().is_some_and(|layer| *layer != "zip") {
            on_read(layers.memory(MAX_BYTES_AHEAD) + MAX_BYTES_AHEAD, 0)?;
            layers.threads.extend(layers.gauges.last().cloned());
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
        ([0xd0, 0xcf, 0x11, 0xe0, ..], _) => "xls",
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

fn decoder(layer: &str, input: BufReader<Stream>, gauge: &Arc<Gauge>) -> io::Result<Stream> {
    Ok(match layer {
        "gzip" => Box::new(GzipMembers(Some(GzDecoder::new(input)))),
        "bzip2" => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        "brotli" => Box::new(brotli_decompressor::Decompressor::new(input, 32 << 10)),
        "zlib" => Box::new(ZlibDecoder::new(input)),
        "deflate" => Box::new(DeflateDecoder::new(input)),
        _ => Box::new(ZstdFrames::new(input, gauge.clone())?),
    })
}

/// Copies a stream into a spool, because a zip archive is read from its end.
pub fn seekable(mut stream: Stream, dir: &SpoolDir, on_read: &dyn Fn(u64) -> Result<()>) -> Result<Body> {
    let mut spool = Spool::new(dir);
    let mut buffer = vec![0; COPY_BYTES];
    let mut copied = 0;
    loop {
        on_read(copied)?;
        copied = match read_full(&mut stream, &mut buffer).map_err(decode_error)? {
            0 => return spool.into_part().map(|part| Body::new(part.data, part.bytes)),
            length => spool.append(&buffer[..length])? + length as u64,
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

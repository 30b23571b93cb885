//! Removes layers of compression and archiving.

use std::io::{self, BufReader, Cursor, Read};
use std::sync::Arc;

use feedmill_model::{Code, Error};
use feedmill_spool::{Spool, SpoolDir};
use sirocco::Format;

use super::Body;
use super::gauge::{Gauge, GaugedInput, GaugedOutput};
use super::inflate::Inflater;
use super::layer::{Codec, Layer, codings, outermost};
use super::read_ahead::{MAX_BYTES_AHEAD, ReadAhead};
use super::stream::{Stream, decode_error, read_full};
use super::unzip::{self, Member, Workbook};
use super::zstd_frames::ZstdFrames;
use crate::Result;
use crate::error::unpacks_too_far;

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
    /// The outermost comes first.
    pub kinds: Vec<Layer>,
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
            let head = self.peek(&mut stream)?;
            stream = match outermost(&head, coding.as_deref().filter(|_| is_bare))? {
                Some(Layer::Zip) => return Ok(Some((stream, is_bare))),
                None | Some(Layer::Xls) => break,
                Some(Layer::Compressed(codec)) => {
                    decoder(codec, BufReader::new(stream), &Arc::default()).map_err(decode_error)?
                }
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
            let head = self.peek(&mut stream)?;
            let Some(layer) = outermost(&head, codings.next().as_deref())? else { break };
            let gauge = Gauge::new(layer, &head);
            if layers.kinds.len() == MAX_LAYERS {
                return Err(Error::new(Code::TooDeep, format!("the body is packed over {MAX_LAYERS} times"))
                    .hint("publish the feed compressed once"));
            }
            if let Layer::Compressed(codec) = layer {
                let input: Stream = Box::new(GaugedInput(stream, gauge.clone()));
                let decoder = decoder(codec, BufReader::with_capacity(32 << 10, input), &gauge);
                stream = Box::new(GaugedOutput(decoder.map_err(decode_error)?, gauge.clone()));
            } else {
                let body = self.archive_body(stream, &mut layers, on_read)?;
                let member = match layer {
                    Layer::Zip => unzip::open(body, gauge.clone())?,
                    _ => Member::Workbook(Workbook::Xls(body)),
                };
                stream = match member {
                    Member::File(stream) => stream,
                    Member::Workbook(workbook) => {
                        return Ok((Box::new(io::empty()), Layers { workbook: Some(workbook), ..layers }));
                    }
                };
                layers.threads.push(gauge.clone());
            }
            layers.kinds.push(layer);
            layers.gauges.push(gauge);
        }
        if self.body.size >= READ_AHEAD_FROM && layers.kinds.last().is_some_and(|layer| *layer != Layer::Zip)
        {
            on_read(layers.memory(MAX_BYTES_AHEAD) + MAX_BYTES_AHEAD, 0)?;
            layers.threads.extend(layers.gauges.last().cloned());
            stream = Box::new(ReadAhead::spawn(move |producer| producer.copy(stream)).map_err(decode_error)?);
        }
        Ok((stream, layers))
    }

    /// Returns the first bytes of a stream, which then gives them again and keeps to the limit.
    fn peek(&self, stream: &mut Stream) -> Result<Vec<u8>> {
        let mut head = vec![0; HEAD];
        let length = read_full(stream, &mut head).map_err(decode_error)?;
        head.truncate(length);
        let input = Cursor::new(head.clone()).chain(std::mem::replace(stream, Box::new(io::empty())));
        *stream = Box::new(Limited { input, limit: self.limit, read: 0 });
        Ok(head)
    }

    /// The archive that `stream` gives, as a body that can be read at any offset. One that lies inside other `layers`
    /// is copied to the spool, which finishes their decoders.
    fn archive_body(
        &self,
        stream: Stream,
        layers: &mut Layers,
        on_read: &dyn Fn(u64, u64) -> Result<()>,
    ) -> Result<Body> {
        if layers.kinds.is_empty() {
            return Ok(self.body.clone());
        }
        let held =
            |bytes: u64| layers.memory(COPY_BYTES as u64) + Spool::memory(bytes as usize + COPY_BYTES) as u64;
        let body = seekable(stream, &self.spool, &|bytes| on_read(held(bytes), bytes))?;
        *layers = Layers {
            kinds: std::mem::take(&mut layers.kinds),
            archives: Spool::memory(body.size as usize) as u64,
            spooled: Some(body.clone()),
            ..Layers::default()
        };
        Ok(body)
    }
}

fn decoder(codec: Codec, input: BufReader<Stream>, gauge: &Arc<Gauge>) -> io::Result<Stream> {
    Ok(match codec {
        Codec::Gzip => Box::new(Inflater::new(Format::Gzip, input)),
        Codec::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        Codec::Brotli => Box::new(brotli_decompressor::Decompressor::new(input, 32 << 10)),
        Codec::Zlib => Box::new(Inflater::new(Format::Zlib, input)),
        Codec::Deflate => Box::new(Inflater::new(Format::Deflate, input)),
        Codec::Zstd => Box::new(ZstdFrames::new(input, gauge.clone())?),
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
            return Err(io::Error::other(unpacks_too_far("body is", self.limit)));
        }
        Ok(length)
    }
}

//! Tracks how much memory and work each layer of compression takes.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use feedmill_model::{Code, Error, Size};

use super::inflate;
use super::layer::{Codec, Layer};

/// How many times its first output a decoder that works ahead may hold.
const WORK_AHEAD_FACTOR: u64 = 4;
/// The most input that a decoder may take without giving any output. No encoder pads that much, and the
/// reader cannot be stopped meanwhile.
const MAX_IDLE_BYTES: u64 = 64 << 20;

/// The tables and input buffer of any decoder.
const DECODER_BYTES: u64 = 96 << 10;

/// A decoder that works ahead of its output is taken to fill its window once it has given this much.
const FULL_FROM: u64 = 256 << 10;

/// The counters of one decoder, which may run on another thread.
#[derive(Default)]
pub struct Gauge {
    /// The most memory that the decoder keeps earlier output in.
    window: AtomicU64,
    /// Whether the decoder may fill its window before it gives the output that is in it.
    works_ahead: bool,
    produced: AtomicU64,
    /// The input that it has taken since its last output.
    idle: AtomicU64,
}

impl Gauge {
    /// A gauge for a layer that starts with `head`.
    pub fn new(layer: Layer, head: &[u8]) -> Arc<Gauge> {
        let window = match (layer, head) {
            (Layer::Compressed(Codec::Bzip2), [_, _, _, level, ..]) => {
                u64::from(level.saturating_sub(b'0')) * 400_000
            }
            (Layer::Compressed(Codec::Brotli), [0x11, bits, ..]) => 1 << (bits & 63).min(30),
            (Layer::Compressed(Codec::Brotli), [first, ..]) if first & 1 == 1 => 1 << (17 + (first >> 1 & 7)),
            (Layer::Compressed(Codec::Gzip | Codec::Zlib | Codec::Deflate), _) => inflate::MAX_WINDOW as u64,
            _ => 64 << 10,
        };
        let works_ahead = matches!(layer, Layer::Compressed(codec) if codec != Codec::Zstd);
        Arc::new(Gauge { window: window.into(), works_ahead, ..Gauge::default() })
    }

    pub fn widen(&self, window: u64) {
        self.window.fetch_max(window, Relaxed);
    }

    pub fn produced(&self) -> u64 {
        self.produced.load(Relaxed)
    }

    /// The decoder's memory once it has given `more` bytes. A window takes memory only as it is filled.
    pub fn memory(&self, more: u64) -> u64 {
        let window = self.window.load(Relaxed);
        let filled = self.produced() + more;
        DECODER_BYTES
            + match self.works_ahead {
                true if filled > FULL_FROM => window,
                true => window.min(WORK_AHEAD_FACTOR * filled),
                false => window.min(filled),
            }
    }
}

/// The stream that a decoder reads.
pub struct GaugedInput<R>(pub R, pub Arc<Gauge>);

impl<R: Read> Read for GaugedInput<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        if self.1.idle.fetch_add(length as u64, Relaxed) > MAX_IDLE_BYTES {
            let message = format!("over {} of the compressed data holds no text", Size(MAX_IDLE_BYTES));
            let error = Error::new(Code::TooLarge, message).hint("ask the publisher to write the file again");
            return Err(io::Error::other(error));
        }
        Ok(length)
    }
}

/// The stream that a decoder gives.
pub struct GaugedOutput<R>(pub R, pub Arc<Gauge>);

impl<R: Read> Read for GaugedOutput<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.produced.fetch_add(length as u64, Relaxed);
        self.1.idle.store(0, Relaxed);
        Ok(length)
    }
}

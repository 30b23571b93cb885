//! Decodes zstd frame by frame, because each frame asks for a window of its own size.

use std::io::{self, BufRead, Read};
use std::sync::Arc;

use zstd::stream::raw::{DParameter, Decoder, Operation};

use super::gauge::Gauge;

/// Allows a window of 128 MiB, which is what `zstd --long` uses.
const MAX_WINDOW_LOG: u32 = 27;

/// The decoder's buffers for the blocks that it is working on.
const BLOCK_BUFFERS: u64 = 512 << 10;

pub struct ZstdFrames<R> {
    input: R,
    decoder: Decoder<'static>,
    gauge: Arc<Gauge>,
    is_between_frames: bool,
}

impl<R> ZstdFrames<R> {
    pub fn new(input: R, gauge: Arc<Gauge>) -> io::Result<Self> {
        let mut decoder = Decoder::new()?;
        decoder.set_parameter(DParameter::WindowLogMax(MAX_WINDOW_LOG))?;
        Ok(ZstdFrames { input, decoder, gauge, is_between_frames: true })
    }
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let input = self.input.fill_buf()?;
            let has_ended = input.is_empty();
            if buffer.is_empty() || has_ended && self.is_between_frames {
                return Ok(0);
            }
            if self.is_between_frames {
                self.gauge.widen(window(input).min(1 << MAX_WINDOW_LOG) + BLOCK_BUFFERS);
            }
            let status = self.decoder.run_on_buffers(input, buffer)?;
            self.input.consume(status.bytes_read);
            self.is_between_frames = status.remaining == 0;
            if status.bytes_written > 0 {
                return Ok(status.bytes_written);
            }
            if has_ended && !self.is_between_frames {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}

/// The window of the frame that `head` starts with, or the largest one if its header is not all there.
fn window(head: &[u8]) -> u64 {
    const SINGLE_SEGMENT: u8 = 0x20;
    match head {
        // A skippable frame holds no text.
        [0x50..=0x5f, ..] => 0,
        [_, _, _, _, flags, size, ..] if flags & SINGLE_SEGMENT == 0 => {
            (1 << (7 + (size >> 3))) * u64::from(8 + (size & 7))
        }
        _ => zstd::zstd_safe::get_frame_content_size(head).ok().flatten().unwrap_or(u64::MAX),
    }
}

//! A body as a stream of valid UTF-8.
//!
//! ASCII reads the same in nearly every encoding, so the choice waits for the first other byte.

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use feedmill_model::{Code, Error};
use feedmill_spool::{Part, SpoolDir};

use super::charset::{self, Choice};
use super::stream::{Stream, decode_error, read_full};
use super::unpack::Unpacker;
use super::{Body, Buffer};
use crate::{ReadSpec, Result};

const HEAD: usize = 4096;
/// Text that is valid UTF-8 for this many bytes from its first non-ASCII byte on is taken to be UTF-8.
const PROOF: usize = 16 << 10;
const BOM: &[u8] = b"\xef\xbb\xbf";
const REPLACEMENT: &[u8] = "\u{fffd}".as_bytes();

/// Decodes a small file in the same way as a feed with no settings, and drops its byte order mark.
pub fn decode_text(bytes: Vec<u8>) -> Result<String> {
    let mut text = Text::open(bytes.into(), &ReadSpec::default(), &SpoolDir::default())?;
    let mut decoded = Buffer::default();
    while !text.has_ended() {
        text.read(&mut decoded, 64 << 10)?;
    }
    String::from_utf8(decoded.to_vec())
        .map_err(|_| Error::new(Code::Internal, "the decoded text is not UTF-8"))
}

enum State {
    Ascii { label: Option<&'static Encoding> },
    Utf8,
    Other(Decoder),
}

pub struct Text {
    unpacker: Unpacker,
    input: Stream,
    input_read: usize,
    input_ended: bool,
    state: State,
    /// Bytes that have been read but not decoded yet.
    undecoded: Vec<u8>,
    /// Text that was decoded for `peek`. `read` has returned it up to `peeked_from`.
    peeked: Buffer,
    peeked_from: usize,
    pub layers: Vec<&'static str>,
    pub choice: Choice,
    /// How many bad byte sequences were replaced.
    pub replaced: u64,
    /// How many bytes, and how many line ends among them, were dropped up to the end of a byte order mark.
    pub dropped: (usize, usize),
}

impl Text {
    pub fn open(part: Part, spec: &ReadSpec, spool: &SpoolDir) -> Result<Text> {
        let Part { data, bytes, content_type, content_encoding, .. } = part;
        let unpacker = Unpacker {
            body: Body::new(data, bytes),
            content_encoding,
            limit: spec.max_decoded_size,
            spool: spool.clone(),
        };
        let (input, layers) = unpacker.open()?;
        let mut text = Text {
            unpacker,
            input,
            input_read: 0,
            input_ended: false,
            state: State::Utf8,
            undecoded: Vec::new(),
            peeked: Buffer::default(),
            peeked_from: 0,
            layers,
            choice: (UTF_8, "it is plain ASCII"),
            replaced: 0,
            dropped: (0, 0),
        };
        let mut head = Buffer::default();
        text.read_input(&mut head, HEAD)?;
        match charset::from_head(&head, spec.encoding) {
            Some(choice) => text.choose(choice),
            None => text.state = State::Ascii { label: charset::label(&head, content_type.as_deref()) },
        }
        while head[text.dropped.0..].trim_ascii_start().starts_with(BOM) {
            text.dropped.0 = head.len() - head[text.dropped.0..].trim_ascii_start().len() + BOM.len();
        }
        text.dropped.1 = head[..text.dropped.0].iter().filter(|byte| **byte == b'\n').count();
        text.undecoded = head.split_off(text.dropped.0);
        Ok(text)
    }

    pub fn body(&self) -> &Body {
        &self.unpacker.body
    }

    /// Whether the text so far is the body's own bytes, apart from those in `dropped`.
    pub fn is_verbatim(&self) -> bool {
        self.layers.is_empty() && self.replaced == 0 && !matches!(self.state, State::Other(_))
    }

    pub fn has_ended(&self) -> bool {
        self.is_drained() && self.peeked_from == self.peeked.len()
    }

    fn is_drained(&self) -> bool {
        self.input_ended && self.undecoded.is_empty()
    }

    /// The start of the text, about `length` bytes of it, and whether that is all.
    pub fn peek(&mut self, length: usize) -> Result<(&[u8], bool)> {
        let mut peeked = std::mem::take(&mut self.peeked);
        while peeked.len() < length && !self.is_drained() {
            let wanted = length - peeked.len();
            self.decode(&mut peeked, wanted)?;
        }
        self.peeked = peeked;
        Ok((&self.peeked, self.is_drained()))
    }

    /// Appends about `wanted` bytes, which may end within a character.
    pub fn read(&mut self, out: &mut Buffer, wanted: usize) -> Result<()> {
        let peeked = &self.peeked[self.peeked_from..];
        if peeked.is_empty() {
            return if self.is_drained() { Ok(()) } else { self.decode(out, wanted) };
        }
        if out.is_empty() && self.peeked_from == 0 && peeked.len() <= wanted {
            *out = std::mem::take(&mut self.peeked);
            return Ok(());
        }
        let length = wanted.min(peeked.len());
        out.push(&peeked[..length]);
        self.peeked_from += length;
        if self.peeked_from == self.peeked.len() {
            (self.peeked, self.peeked_from) = (Buffer::default(), 0);
        }
        Ok(())
    }

    fn choose(&mut self, choice: Choice) {
        self.choice = choice;
        self.state = match choice.0 == UTF_8 {
            true => State::Utf8,
            false => State::Other(choice.0.new_decoder_with_bom_removal()),
        };
    }

    fn decode(&mut self, out: &mut Buffer, wanted: usize) -> Result<()> {
        let mut start = out.len();
        out.push(&self.undecoded);
        self.undecoded.clear();
        self.read_input(out, wanted)?;
        if let State::Ascii { label } = self.state {
            start += Encoding::ascii_valid_up_to(&out[start..]);
            if start == out.len() {
                return Ok(());
            }
            self.read_input(out, (start + PROOF).saturating_sub(out.len()))?;
            let proof = &out[start..out.len().min(start + PROOF)];
            let choice = match simdutf8::compat::from_utf8(proof) {
                Err(error) if error.error_len().is_some() || proof.len() < PROOF => {
                    charset::detect(self.unpacker.open()?.0, label)?
                }
                _ => (UTF_8, "it is valid UTF-8"),
            };
            self.choose(choice);
        }
        match self.state {
            State::Other(_) => self.transcode(out, start),
            _ => self.validate(out, start),
        }
        Ok(())
    }

    fn validate(&mut self, out: &mut Buffer, start: usize) {
        let Err(error) = simdutf8::compat::from_utf8(&out[start..]) else { return };
        let rest = out.split_off(start + error.valid_up_to());
        let mut pieces = rest.utf8_chunks().peekable();
        while let Some(piece) = pieces.next() {
            out.push(piece.valid().as_bytes());
            if pieces.peek().is_none() && !self.input_ended {
                // These bytes may be the start of a character that the next read completes.
                self.undecoded.extend_from_slice(piece.invalid());
            } else if !piece.invalid().is_empty() {
                out.push(REPLACEMENT);
                self.replaced += 1;
            }
        }
    }

    fn transcode(&mut self, out: &mut Buffer, start: usize) {
        let State::Other(decoder) = &mut self.state else { return };
        let input = out.split_off(start);
        let mut rest = &input[..];
        loop {
            let (end, room) = (out.len(), out.grow(3 * rest.len() + 32));
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(rest, room, self.input_ended);
            rest = &rest[read..];
            out.truncate(end + written);
            match result {
                DecoderResult::InputEmpty => return,
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(..) => {
                    out.push(REPLACEMENT);
                    self.replaced += 1;
                }
            }
        }
    }

    fn read_input(&mut self, out: &mut Buffer, wanted: usize) -> Result<()> {
        let goal = out.len() + wanted;
        while out.len() < goal && !self.input_ended {
            // A small feed should not pay for clearing a large buffer.
            let likely = (self.unpacker.body.size as usize + 1).max(self.input_read).max(HEAD);
            let (start, room) = (out.len(), likely.min(goal - out.len()));
            let length = read_full(&mut self.input, out.grow(room)).map_err(decode_error)?;
            self.input_ended = length < room;
            self.input_read += length;
            out.truncate(start + length);
        }
        Ok(())
    }
}

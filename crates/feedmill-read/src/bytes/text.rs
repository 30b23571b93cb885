//! A body as a stream of valid UTF-8.
//!
//! ASCII reads the same in nearly every encoding, so the choice waits for the first other byte.

use std::cell::Cell;
use std::io::{self, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use feedmill_model::{Code, Error};
use feedmill_spool::{Part, SpoolDir};

use super::charset::{self, BOM, Choice, Labels};
use super::choices::Choices;
use super::coding::{CodePage, Coding, MAX_UTF8_GROWTH, encoded};
use super::stream::{Stream, decode_error, read_full};
use super::unpack::{Layers, Unpacker};
use super::{Body, Buffer};
use crate::load::{Load, Watch};
use crate::{ReadSpec, Result};

const HEAD: usize = 4096;
/// Text that is valid UTF-8 for this many bytes from its first non-ASCII byte on is taken to be UTF-8.
const PROOF: usize = 16 << 10;
/// About how much memory the detection of an encoding starts with.
const DETECTION_BYTES: u64 = 256 << 10;
/// The most that is set aside for peeking before it is needed, which is a little more than detection starts with.
const PEEKED_BYTES: usize = 264 << 10;
const REPLACEMENT: &[u8] = "\u{fffd}".as_bytes();

/// Decodes a small file in the same way as a feed with no settings, and drops its byte order mark.
pub fn decode_text(bytes: Vec<u8>) -> Result<String> {
    let mut text = Text::open(bytes.into(), &ReadSpec::default(), &SpoolDir::default(), &|_| Ok(()))?;
    if text.layers.workbook.is_some() {
        return Err(crate::error::not_a_feed("a spreadsheet", "save it as CSV"));
    }
    let mut decoded = Buffer::default();
    while !text.has_ended() {
        text.read(&mut decoded, 64 << 10)?;
    }
    String::from_utf8(decoded.to_vec())
        .map_err(|_| Error::new(Code::Internal, "the decoded text is not UTF-8"))
}

enum State {
    Ascii { labels: Labels },
    Utf8,
    Other(Decoder, Coding),
}

pub struct Text<'a> {
    watch: Watch<'a>,
    /// The memory that the text's reader holds and expects to add, which is reported with the text's own.
    pub reader_memory: (u64, u64),
    /// The furthest that any pass over the body has read.
    furthest: Cell<u64>,
    /// How many bytes of text have been decoded.
    decoded: u64,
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
    pub layers: Layers,
    pub choice: Choice,
    choices: Choices,
    /// How many bad byte sequences were replaced.
    pub replaced: u64,
    /// How many bytes, and how many line ends among them, were dropped up to the end of a byte order mark.
    pub dropped: (usize, usize),
}

impl<'a> Text<'a> {
    pub fn open(part: Part, spec: &ReadSpec, spool: &SpoolDir, watch: Watch<'a>) -> Result<Text<'a>> {
        let Part { data, bytes, content_type, content_encoding, .. } = part;
        let unpacker = Unpacker {
            body: Body::new(data, bytes),
            content_encoding,
            limit: spec.max_decoded_size,
            spool: spool.clone(),
        };
        let furthest = Cell::new(0);
        let (input, layers) = unpacker.open(&|memory, bytes| {
            furthest.set(furthest.get().max(bytes));
            watch(Load { memory, memory_to_come: 0, text_bytes: furthest.get() })
        })?;
        let mut text = Text {
            watch,
            reader_memory: (0, 0),
            furthest,
            decoded: 0,
            unpacker,
            input,
            input_read: 0,
            input_ended: false,
            state: State::Utf8,
            undecoded: Vec::new(),
            peeked: Buffer::default(),
            peeked_from: 0,
            layers,
            choice: Choice::known(UTF_8, "it is plain ASCII"),
            choices: Choices::default(),
            replaced: 0,
            dropped: (0, 0),
        };
        let mut head = Buffer::default();
        text.read_input(&mut head, HEAD)?;
        match charset::from_head(&head, spec.encoding) {
            Some(choice) => text.choose(choice),
            None => text.state = State::Ascii { labels: Labels::new(&head, content_type.as_deref()) },
        }
        while head[text.dropped.0..].trim_ascii_start().starts_with(BOM) {
            text.dropped.0 = head.len() - head[text.dropped.0..].trim_ascii_start().len() + BOM.len();
        }
        text.dropped.1 = head[..text.dropped.0].iter().filter(|byte| **byte == b'\n').count();
        text.undecoded = head.split_off(text.dropped.0);
        Ok(text)
    }

    /// Keeps to the encoding that an earlier scan has guessed, and notes a new guess. It must precede any reading.
    pub fn follow(&mut self, choices: Choices) {
        match self.state {
            State::Ascii { .. } => choices.keep(),
            _ => choices.update(|part| part.encoding = None),
        }
        self.choices = choices;
    }

    /// Tells the watcher that `extra` bytes are about to be held beside the text's and its reader's own.
    pub fn report(&self, extra: usize) -> Result<()> {
        self.report_pass(extra as u64, 0, 0)
    }

    /// `more` is how much is about to be unpacked, and `read` is how far a second pass has come.
    fn report_pass(&self, extra: u64, more: u64, read: u64) -> Result<()> {
        self.furthest.set(self.furthest.get().max(read).max(self.input_read as u64));
        let (held, memory_to_come) = self.reader_memory;
        let memory =
            held + extra + (self.peeked.memory() + self.undecoded.len()) as u64 + self.layers.memory(more);
        (self.watch)(Load { memory, memory_to_come, text_bytes: self.furthest.get() })
    }

    /// The share of the body that gave the first `offset` bytes of the text.
    pub fn share(&self, offset: u64) -> f64 {
        let decoded = self.layers.share(self.body(), self.input_read as u64);
        (decoded * offset as f64 / self.decoded.max(1) as f64).min(1.0)
    }

    /// Chooses the encoding, and notes a guess. `proof` is the text from its first non-ASCII byte on.
    fn decide(&self, labels: Labels, proof: &[u8], held: usize) -> Result<Choice> {
        let stored = self.choices.stored().and_then(|part| labels.earlier_guess(part.encoding.as_ref()?));
        let is_utf8 = match simdutf8::compat::from_utf8(proof) {
            Ok(_) => true,
            Err(error) => error.error_len().is_none() && proof.len() == PROOF,
        };
        // One value in UTF-8 at the start of a legacy file does not show that the whole file has switched.
        let choice = match is_utf8 && stored.is_none_or(|stored| stored == UTF_8) {
            true => Choice::guessed(UTF_8, charset::VALID_UTF8),
            false => self.detect_encoding(labels, stored, held)?,
        };
        // UTF-8 is so common that noting it for each of many pages would swell the stored identity.
        let is_noted = choice.is_guess && (choice.encoding != UTF_8 || self.choices.is_only_part());
        self.choices.update(|part| part.encoding = is_noted.then(|| labels.guess(choice.encoding)));
        Ok(choice)
    }

    /// Detects the encoding in a second pass over the body, while `held` bytes of the first wait.
    fn detect_encoding(
        &self,
        labels: Labels,
        stored: Option<&'static Encoding>,
        held: usize,
    ) -> Result<Choice> {
        let report = |memory: u64, read: u64| {
            self.report_pass(held as u64 + memory + DETECTION_BYTES + DETECTION_BYTES.min(read), 0, read)
        };
        let unpacker = Unpacker { body: self.body().uncounted(), ..self.unpacker.clone() };
        let (stream, layers) = unpacker.open(&report)?;
        charset::detect(stream, labels, stored, &|read| report(layers.memory(DETECTION_BYTES), read))
    }

    pub fn unpacked_bytes(&self) -> u64 {
        self.input_read as u64
    }

    pub fn body(&self) -> &Body {
        &self.unpacker.body
    }

    /// Whether the text so far is the body's own bytes, apart from those in `dropped`.
    pub fn is_verbatim(&self) -> bool {
        self.layers.kinds.is_empty() && self.replaced == 0 && !matches!(self.state, State::Other(..))
    }

    /// Undoes the decoding of `rest`, which is the end of what has been read, so that reading can go on without
    /// decoding. If that cannot be done, `rest` stays and the coding is `Decoded`.
    pub fn take_back(&mut self, rest: &mut Vec<u8>) -> Coding {
        let coding = match self.state {
            State::Ascii { .. } => Coding::Ascii,
            State::Utf8 => Coding::Utf8,
            State::Other(_, coding) => coding,
        };
        let peeked = &self.peeked[self.peeked_from..];
        if coding == Coding::Decoded || peeked.len() > PEEKED_BYTES {
            return Coding::Decoded;
        }
        let text = [rest, peeked].concat();
        let Some(bytes) = encoded(&text, coding.encoding()) else { return Coding::Decoded };
        self.give_back(&bytes);
        self.decoded = self.decoded.saturating_sub(text.len() as u64);
        self.peeked = Buffer::default();
        self.peeked_from = 0;
        rest.clear();
        coding
    }

    /// Appends `wanted` bytes as they are. It must follow a `take_back` that has worked.
    pub fn read_undecoded(&mut self, out: &mut Buffer, wanted: usize) -> Result<()> {
        let waiting = wanted.min(self.undecoded.len());
        out.push(self.undecoded.drain(..waiting).as_slice());
        self.read_input(out, wanted - waiting)
    }

    /// Puts undecoded bytes before those that have not been read yet.
    pub fn give_back(&mut self, bytes: &[u8]) {
        self.undecoded = [bytes, &self.undecoded].concat();
    }

    /// Notes that undecoded bytes have been used.
    pub fn count_undecoded(&mut self, bytes: usize) {
        self.decoded += bytes as u64;
    }

    /// Where the undecoded bytes start in the body, if that is not packed and so can be read at any offset.
    pub fn position(&self) -> Option<u64> {
        let is_plain = self.layers.kinds.is_empty() && self.body().size <= self.unpacker.limit;
        is_plain.then(|| (self.input_read - self.undecoded.len()) as u64)
    }

    /// Goes on from this [`position`](Self::position). The caller has found the bytes before it to be valid.
    pub fn skip_to(&mut self, offset: u64) {
        self.input = Box::new(self.unpacker.plain_from(offset));
        self.input_read = offset as usize;
        self.input_ended = false;
        self.undecoded.clear();
    }

    pub fn has_ended(&self) -> bool {
        self.is_drained() && self.peeked_from == self.peeked.len()
    }

    fn is_drained(&self) -> bool {
        self.input_ended && self.undecoded.is_empty()
    }

    /// The start of the text that `peek` has decoded, and whether that is all.
    pub fn peeked(&self) -> (&[u8], bool) {
        (&self.peeked, self.is_drained())
    }

    /// Decodes about the first `length` bytes of the text, which `read` still returns later.
    pub fn peek(&mut self, length: usize) -> Result<()> {
        let mut peeked = std::mem::take(&mut self.peeked);
        if let Some(rest) = self.plain_rest().filter(|_| peeked.is_empty()) {
            peeked.reserve((self.undecoded.len() + rest).min(PEEKED_BYTES));
        }
        while peeked.len() < length && !self.is_drained() {
            let wanted = length - peeked.len();
            self.decode(&mut peeked, wanted)?;
        }
        self.peeked = peeked;
        Ok(())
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
            self.peeked = Buffer::default();
            self.peeked_from = 0;
        }
        Ok(())
    }

    fn choose(&mut self, choice: Choice) {
        self.choice = choice;
        self.state = match choice.encoding == UTF_8 {
            true => State::Utf8,
            false => {
                let page = choice.encoding.is_single_byte().then(|| CodePage::new(choice.encoding));
                let coding = page.map_or(Coding::Decoded, Coding::CodePage);
                State::Other(choice.encoding.new_decoder_with_bom_removal(), coding)
            }
        };
    }

    fn decode(&mut self, out: &mut Buffer, wanted: usize) -> Result<()> {
        let start = out.len();
        self.append_decoded(out, wanted)?;
        self.decoded += (out.len() - start) as u64;
        Ok(())
    }

    fn append_decoded(&mut self, out: &mut Buffer, wanted: usize) -> Result<()> {
        let mut start = out.len();
        self.read_undecoded(out, wanted + self.undecoded.len().min(HEAD))?;
        if let State::Ascii { labels } = self.state {
            start += Encoding::ascii_valid_up_to(&out[start..]);
            if start == out.len() {
                return Ok(());
            }
            self.read_undecoded(out, (start + PROOF).saturating_sub(out.len()))?;
            let proof = &out[start..out.len().min(start + PROOF)];
            let choice = self.decide(labels, proof, out.memory())?;
            self.choose(choice);
        }
        match self.state {
            State::Other(..) => {
                // Transcoding copies its input, and makes room for three times as much.
                self.report(
                    out.memory().max(start + MAX_UTF8_GROWTH * (out.len() - start)) + out.len() - start,
                )?;
                self.transcode(out, start);
            }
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
            if pieces.peek().is_none() && !self.is_drained() {
                // These bytes may be the start of a character that the next read completes.
                self.give_back(piece.invalid());
            } else if !piece.invalid().is_empty() {
                out.push(REPLACEMENT);
                self.replaced += 1;
            }
        }
    }

    fn transcode(&mut self, out: &mut Buffer, start: usize) {
        let is_drained = self.is_drained();
        let State::Other(decoder, coding) = &mut self.state else { return };
        // The bytes of a code page may be taken back and decoded again, and its decoder has nothing to finish.
        let is_last = is_drained && *coding == Coding::Decoded;
        let input = out.split_off(start);
        let mut rest = &input[..];
        loop {
            let end = out.len();
            let room = out.grow(MAX_UTF8_GROWTH * rest.len() + 32);
            let (result, read, written) = decoder.decode_to_utf8_without_replacement(rest, room, is_last);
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

    /// One byte more than is left to read of a body that is not packed, so that reading this much finds its end.
    fn plain_rest(&self) -> Option<usize> {
        let rest = (self.body().size as usize).checked_sub(self.input_read)?;
        self.layers.kinds.is_empty().then_some(rest + 1)
    }

    fn read_input(&mut self, out: &mut Buffer, wanted: usize) -> Result<()> {
        let goal = out.len() + wanted;
        while out.len() < goal && !self.input_ended {
            // A small feed should not pay for clearing a large buffer.
            let likely =
                self.plain_rest().unwrap_or((self.body().size as usize + 1).max(self.input_read).max(HEAD));
            let start = out.len();
            let room = likely.min(goal - out.len());
            self.report_pass(out.memory().max(start + room) as u64, room as u64, 0)?;
            let length = read_full(&mut self.input, out.grow(room)).map_err(decode_error)?;
            self.input_ended = length < room;
            self.input_read += length;
            out.truncate(start + length);
        }
        Ok(())
    }
}

/// A text as a plain stream, for parsers that do their own buffering.
pub struct TextReader<'a> {
    text: Text<'a>,
    buffer: Buffer,
    position: usize,
}

impl<'a> TextReader<'a> {
    pub fn new(text: Text<'a>) -> TextReader<'a> {
        TextReader { text, buffer: Buffer::default(), position: 0 }
    }
}

impl Read for TextReader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.position == self.buffer.len() && !self.text.has_ended() {
            self.buffer.truncate(0);
            self.position = 0;
            self.text.read(&mut self.buffer, 64 << 10).map_err(io::Error::other)?;
        }
        let length = (&self.buffer[self.position..]).read(out)?;
        self.position += length;
        Ok(length)
    }
}

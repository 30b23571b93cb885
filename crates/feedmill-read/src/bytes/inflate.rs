//! Decodes gzip, zlib and deflate with sirocco, which is faster on most feeds than zlib-rs.

use std::io::{self, BufRead, Read};
use std::ops::Range;

use sirocco::Format;
use sirocco::inflate::Decoder;

const FIRST_WINDOW: usize = 32 << 10;
/// A larger window is no faster.
pub const MAX_WINDOW: usize = 256 << 10;

/// Reads every member of a gzip file. sirocco's own reader would take a full window for each, and a file
/// that a script appends to can have a member for every row.
pub struct Inflater<R> {
    input: R,
    decoder: Box<Decoder>,
    /// The latest output. It grows with the text, since most bodies are small.
    window: Vec<u8>,
    unread: Range<usize>,
    is_full: bool,
    is_between_members: bool,
}

impl<R: BufRead> Inflater<R> {
    pub fn new(format: Format, input: R) -> Self {
        let (decoder, window) = (Box::new(Decoder::new(format)), vec![0; FIRST_WINDOW]);
        Inflater { input, decoder, window, unread: 0..0, is_full: false, is_between_members: false }
    }

    /// Passes over the zeros and white space that scripts leave behind a member.
    fn has_next_member(&mut self) -> io::Result<bool> {
        if self.decoder.format() != Format::Gzip {
            return Ok(false);
        }
        while self.input.fill_buf()?.first().is_some_and(|byte| *byte == 0 || byte.is_ascii_whitespace()) {
            self.input.consume(1);
        }
        Ok(!self.input.fill_buf()?.is_empty())
    }

    fn inflate(&mut self) -> io::Result<()> {
        if self.is_full && self.window.len() < MAX_WINDOW {
            self.window.resize(2 * self.window.len(), 0);
        } else if self.is_full {
            self.decoder.make_room(&mut self.window);
        }
        let (input, window) = (self.input.fill_buf()?, self.window.as_ptr().addr());
        let progress = self.decoder.decompress(input, &mut self.window, input.is_empty())?;
        let start = progress.output.as_ptr().addr() - window;
        self.unread = start..start + progress.output.len();
        (self.is_full, self.is_between_members) = (progress.full, progress.done);
        self.input.consume(progress.consumed);
        Ok(())
    }
}

impl<R: BufRead> Read for Inflater<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            if self.is_between_members && !self.has_next_member()? {
                return Ok(0);
            }
            self.inflate()?;
        }
        let length = (&self.window[self.unread.clone()]).read(buffer)?;
        self.unread.start += length;
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use flate2::Compression;
    use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};

    use super::*;

    const FORMATS: [Format; 3] = [Format::Gzip, Format::Zlib, Format::Deflate];

    fn pack(format: Format, text: &[u8], level: u32) -> Vec<u8> {
        let (level, mut packed) = (Compression::new(level), Vec::new());
        let mut encoder: Box<dyn Read> = match format {
            Format::Gzip => Box::new(GzEncoder::new(text, level)),
            Format::Zlib => Box::new(ZlibEncoder::new(text, level)),
            _ => Box::new(DeflateEncoder::new(text, level)),
        };
        encoder.read_to_end(&mut packed).unwrap();
        packed
    }

    fn unpack(format: Format, packed: &[u8], piece: usize) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        Inflater::new(format, BufReader::with_capacity(piece, packed)).read_to_end(&mut text).map(|_| text)
    }

    fn rows(length: usize) -> Vec<u8> {
        let mut rng = fastrand::Rng::with_seed(length as u64);
        let row = || format!("{},in stock,{}\n", rng.u16(..), "ab".repeat(rng.usize(..200))).into_bytes();
        std::iter::repeat_with(row).flatten().take(length).collect()
    }

    #[test]
    fn text_is_whole_wherever_it_ends_in_the_window() {
        let ends = [1, FIRST_WINDOW, MAX_WINDOW, 2 * MAX_WINDOW - FIRST_WINDOW, 3 * MAX_WINDOW];
        for text in ends.into_iter().flat_map(|end| [end - 1, end, end + 1]).map(rows) {
            for (format, level) in FORMATS.into_iter().flat_map(|format| [(format, 0), (format, 6)]) {
                let packed = pack(format, &text, level);
                for piece in [7, 32 << 10, 1 << 20] {
                    let is_whole = unpack(format, &packed, piece).unwrap() == text;
                    assert!(is_whole, "{format:?} {level}: {} bytes in pieces of {piece}", text.len());
                }
            }
        }
    }

    #[test]
    fn gzip_members_are_joined_and_their_padding_is_passed_over() {
        let members = [10, 0, FIRST_WINDOW, 2 * MAX_WINDOW, 0, 10].map(rows);
        for padding in [&b""[..], b"\0\0\r\n"] {
            let packed = members.each_ref().map(|it| [&pack(Format::Gzip, it, 1), padding].concat()).concat();
            for piece in [1, 32 << 10] {
                assert!(unpack(Format::Gzip, &packed, piece).unwrap() == members.concat());
            }
        }
    }

    #[test]
    fn a_cut_at_any_byte_is_an_early_end() {
        for format in FORMATS {
            let packed = pack(format, &rows(3000), 6);
            for length in 0..packed.len() {
                let error = unpack(format, &packed[..length], 64).unwrap_err();
                assert_eq!(error.kind(), io::ErrorKind::UnexpectedEof, "{format:?} cut to {length}");
            }
        }
    }

    #[test]
    fn damage_never_gives_other_text() {
        let text = rows(3000);
        for format in [Format::Gzip, Format::Zlib] {
            let packed = pack(format, &text, 6);
            for at in 0..packed.len() {
                let mut damaged = packed.clone();
                damaged[at] ^= 1 << (at % 8);
                assert!(unpack(format, &damaged, 64).ok().is_none_or(|it| it == text), "{format:?} at {at}");
            }
        }
        let followed = [&pack(Format::Gzip, &text, 6)[..], b"Fatal error: out of memory"].concat();
        assert_eq!(unpack(Format::Gzip, &followed, 64).unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}

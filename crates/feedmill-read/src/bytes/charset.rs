//! Chooses a body's text encoding. The first of these that applies decides:
//!
//! 1. The `encoding` setting.
//! 2. A UTF-16 byte order mark, or the zero bytes of UTF-16 that has no mark.
//! 3. Valid UTF-8. A few invalid bytes among valid characters are damage, and are replaced.
//! 4. The guess of an earlier scan, while the body declares what it did then.
//! 5. The declared label: that of the Content-Type header unless it is a server's default, else that of the
//!    XML declaration, else a UTF-8 byte order mark, else the server's default. UTF-8 and Latin-1 are often
//!    declared by default, so those two labels are ignored if the bytes contradict them.
//! 6. The guess of `chardetng`.
//!
//! [`from_head`] takes the first two steps, and [`detect`] the others.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, ISO_2022_JP, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use feedmill_model::GuessedEncoding;
use memchr::memmem;
use mime::Mime;

use super::stream::{Stream, decode_error, read_full};
use crate::Result;
use crate::formats::sniff::is_before_root;
use crate::spec::encoding_label::encoding_named;

/// The size at which the sample of non-ASCII text is large enough.
const SAMPLE_BYTES: usize = 128 << 10;
/// How far into the body the search for non-ASCII text goes.
const MAX_BYTES_SEARCHED: usize = 256 << 20;
/// How much ASCII is kept on each side of non-ASCII text, since the detector judges pairs of characters.
const CONTEXT_BYTES: usize = 16;

/// How many times stronger the signs for or against UTF-8 must be to overturn an earlier scan's choice.
const MARGIN: usize = 4;

pub const BOM: &[u8] = b"\xef\xbb\xbf";
pub const VALID_UTF8: &str = "it is valid UTF-8";

#[derive(Clone, Copy)]
pub struct Choice {
    pub encoding: &'static Encoding,
    /// The reason that `inspect` shows.
    pub why: &'static str,
    /// Whether it follows from the text, so that other records could have led to another.
    pub is_guess: bool,
}

impl Choice {
    pub fn known(encoding: &'static Encoding, why: &'static str) -> Choice {
        Choice { encoding, why, is_guess: false }
    }

    pub fn guessed(encoding: &'static Encoding, why: &'static str) -> Choice {
        Choice { encoding, why, is_guess: true }
    }
}

/// The encoding that the setting or the first bytes decide. `None` means that ASCII can be read as it is.
pub fn from_head(head: &[u8], setting: Option<&'static Encoding>) -> Option<Choice> {
    let set = setting.map(|encoding| Choice::known(encoding, "it is set"));
    // A setting of "utf-16" names no byte order, so in that case the first bytes still decide.
    if setting.is_some_and(Encoding::is_ascii_compatible) {
        return set;
    }
    // ISO-2022-JP uses only ASCII bytes, so it would pass for UTF-8 before its label was looked at.
    let is_iso_2022_jp = || declared(head) == Some(ISO_2022_JP) && head.is_ascii();
    utf16(head).or_else(|| is_iso_2022_jp().then_some(Choice::known(ISO_2022_JP, "it is declared"))).or(set)
}

/// The encodings that a body and its Content-Type header declare, the more trusted one first.
#[derive(Clone, Copy)]
pub struct Labels([Option<&'static Encoding>; 2]);

impl Labels {
    /// Finds the labels of a body that starts with `head`.
    pub fn new(head: &[u8], content_type: Option<&str>) -> Labels {
        let mime = content_type.and_then(|value| value.parse::<Mime>().ok());
        let name = mime.as_ref().and_then(|mime| mime.get_param(mime::CHARSET));
        let name = name.map_or("", |name| name.as_str().trim_matches('\''));
        let served = encoding_named(name).filter(|label| label.is_ascii_compatible());
        // Latin-1 is read as Windows-1252, but only a header that says Latin-1 is a server's default.
        let is_default = |label| label == UTF_8 || label == WINDOWS_1252 && !name.contains("1252");
        // A script may put a UTF-8 byte order mark before text in any encoding, so the mark is only a label.
        let marked = head.starts_with(BOM).then_some(UTF_8);
        let own = [declared(head), marked].into_iter().flatten().find(|label| label.is_ascii_compatible());
        Labels([served.filter(|label| !is_default(*label)), own.or(served)])
    }

    fn first(self) -> Option<&'static Encoding> {
        self.0[0].or(self.0[1])
    }

    /// A guess for a body with these labels, as it is stored.
    pub fn guess(self, encoding: &'static Encoding) -> GuessedEncoding {
        let declared = self.first().map(|label| label.name().to_owned());
        GuessedEncoding { name: encoding.name().to_owned(), declared }
    }

    /// The encoding of a stored guess, unless the body has come to declare another one.
    pub fn earlier_guess(self, stored: &GuessedEncoding) -> Option<&'static Encoding> {
        // A header that starts to say UTF-8 is a server's default, and the bytes show whether it is true.
        let is_new =
            |label: &'static Encoding| label != UTF_8 && stored.declared.as_deref() != Some(label.name());
        encoding_named(&stored.name).filter(|_| !self.first().is_some_and(is_new))
    }
}

/// Chooses the encoding of a body that may not be UTF-8. `stream` is a second pass over it.
/// `on_read` is told how much of it has been read, and may stop the search.
pub fn detect(
    stream: Stream,
    labels: Labels,
    stored: Option<&'static Encoding>,
    on_read: &dyn Fn(u64) -> Result<()>,
) -> Result<Choice> {
    let sample = sample_non_ascii(stream, on_read)?;
    if let Some(why) = signs_of_utf8(&sample, labels.first(), stored) {
        return Ok(Choice::guessed(UTF_8, why));
    }
    if let Some(stored) = stored.filter(|stored| *stored != UTF_8) {
        return Ok(Choice::guessed(stored, "it is stored"));
    }
    let is_contradicted = |label| label == UTF_8 || label == WINDOWS_1252 && is_non_latin_script(&sample);
    if let Some(label) = labels.0.into_iter().flatten().find(|label| !is_contradicted(*label)) {
        return Ok(Choice::known(label, "it is declared"));
    }
    let letters = without_signs(&sample);
    if letters.is_ascii() {
        return Ok(Choice::guessed(
            WINDOWS_1252,
            "it is not UTF-8, and has only signs such as £ beside ASCII",
        ));
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&letters, false);
    let guess = detector.guess(None, Utf8Detection::Deny);
    Ok(Choice::guessed(guess, "it is not UTF-8, and its letters fit this encoding best"))
}

/// Recognises UTF-16 by its byte order mark, or by the zero byte that goes with each ASCII character.
fn utf16(head: &[u8]) -> Option<Choice> {
    if let Some((encoding, _)) = Encoding::for_bom(head).filter(|(encoding, _)| *encoding != UTF_8) {
        return Some(Choice::known(encoding, "it has a byte order mark"));
    }
    memchr::memchr(0, head)?;
    let zeros = |from: usize| head.iter().skip(from).step_by(2).filter(|byte| **byte == 0).count();
    let even = zeros(0);
    let odd = zeros(1);
    let is_utf16 = even.max(odd) > head.len() / 16 && even.max(odd) > 4 * even.min(odd) + 1;
    is_utf16
        .then_some(Choice::known(if odd > even { UTF_16LE } else { UTF_16BE }, "every other byte is zero"))
}

/// The encoding that the XML declaration names. One that is part of a value says nothing about the file.
fn declared(head: &[u8]) -> Option<&'static Encoding> {
    let head = head.strip_prefix(BOM).unwrap_or(head);
    let start = memmem::find(head, b"<?xml").filter(|at| *at == 0 || is_before_root(head, *at))?;
    let rest = &head[start..];
    let declaration = &rest[..memchr::memchr(b'>', rest)?];
    let rest = &declaration[memmem::find(declaration, b"encoding")?..];
    encoding_named(str::from_utf8(rest.split(|byte| matches!(byte, b'"' | b'\'')).nth(1)?).ok()?)
}

/// Why the sample is taken for UTF-8, if it is. It may have bad bytes, as when a database cuts a value within a
/// character. Without this test, one bad byte would change how every other character in the feed is read.
fn signs_of_utf8(
    sample: &[u8],
    label: Option<&'static Encoding>,
    stored: Option<&'static Encoding>,
) -> Option<&'static str> {
    let mut valid = 0;
    let mut invalid = 0;
    for piece in sample.utf8_chunks() {
        valid += piece.valid().chars().filter(|character| !character.is_ascii()).count();
        invalid += usize::from(!piece.invalid().is_empty());
    }
    let is_one_bad_byte = invalid == 1 && label == Some(UTF_8);
    let is_utf8 = match stored {
        None => valid >= invalid || is_one_bad_byte,
        Some(stored) if stored == UTF_8 => valid * MARGIN >= invalid || is_one_bad_byte,
        Some(_) => valid >= invalid * MARGIN,
    };
    is_utf8.then_some(if invalid == 0 { VALID_UTF8 } else { "it is valid UTF-8 but for a few bytes" })
}

/// Whether non-ASCII letters come in runs, as in Cyrillic or Greek. Accented Latin letters stand alone.
fn is_non_latin_script(sample: &[u8]) -> bool {
    let non_ascii = sample.iter().filter(|byte| !byte.is_ascii()).count();
    let in_runs = sample.windows(3).filter(|bytes| bytes.iter().all(|byte| *byte >= 0xc0)).count();
    in_runs >= 4 && in_runs * 5 >= non_ascii
}

/// Replaces each Windows-1252 sign with a space, if it stands where a sign and not a letter would.
/// The detector is made for prose, and reads `£5` as `Ł5`, `2 m³` as `2 mł` and `10 µF` as Chinese.
fn without_signs(sample: &[u8]) -> Vec<u8> {
    let is_sign = |before: u8, byte: u8, after: u8| match byte {
        // € … ‘ ’ “ ” • – — ™, a no-break space, © « ® ° »
        0x80 | 0x85 | 0x91..=0x97 | 0x99 | 0xa0 | 0xa9 | 0xab | 0xae | 0xb0 | 0xbb
            if !before.is_ascii_alphabetic() || !after.is_ascii_alphabetic() || byte == 0x92 =>
        {
            true
        }
        // ¢ £ ¥ § ± · ¼ ½ ¾ ×
        0xa2 | 0xa3 | 0xa5 | 0xa7 | 0xb1 | 0xb7 | 0xbc..=0xbe | 0xd7 => {
            after.is_ascii_digit() || !before.is_ascii_alphabetic() && !after.is_ascii_alphabetic()
        }
        // ² ³
        0xb2 | 0xb3 => (before == b'm' || before.is_ascii_digit()) && !after.is_ascii_alphabetic(),
        // µ
        0xb5 => !before.is_ascii_alphabetic(),
        _ => false,
    };
    let byte = |at: usize| sample.get(at).copied().unwrap_or(b' ');
    let blanked = |at: usize| {
        let before = byte(at.wrapping_sub(1));
        let after = byte(at + 1);
        if before.is_ascii() && after.is_ascii() && is_sign(before, byte(at), after) {
            b' '
        } else {
            byte(at)
        }
    };
    (0..sample.len()).map(blanked).collect()
}

/// Collects the non-ASCII text of the body, with a little of the ASCII around it.
fn sample_non_ascii(mut stream: Stream, on_read: &dyn Fn(u64) -> Result<()>) -> Result<Vec<u8>> {
    let mut sample = Vec::new();
    let mut buffer = vec![0; 64 << 10];
    let mut read = 0;
    let mut ascii_run = 0;
    while sample.len() < SAMPLE_BYTES && read < MAX_BYTES_SEARCHED {
        on_read(read as u64)?;
        let length = read_full(&mut stream, &mut buffer).map_err(decode_error)?;
        for (at, byte) in buffer[..length].iter().enumerate() {
            if byte.is_ascii() {
                ascii_run += 1;
            } else {
                let skipped = usize::saturating_sub(ascii_run, CONTEXT_BYTES).min(CONTEXT_BYTES);
                sample.extend_from_slice(&buffer[at.saturating_sub(skipped)..at]);
                ascii_run = 0;
            }
            if ascii_run <= CONTEXT_BYTES {
                sample.push(*byte);
            }
        }
        read += length;
        if length < buffer.len() {
            break;
        }
    }
    Ok(sample)
}

//! Weighs what a body says about its encoding against what its bytes show.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, ISO_2022_JP, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use memchr::memmem;

use super::stream::{Stream, decode_error, read_full};
use crate::Result;
use crate::encoding_label::encoding_named;

/// A survey stops once it has this much text that is not ASCII, or has read this much in all.
const ENOUGH_EVIDENCE: usize = 128 << 10;
const LONGEST_SURVEY: usize = 256 << 20;
const CONTEXT: usize = 16;

pub type Choice = (&'static Encoding, &'static str);

/// An encoding that the first bytes settle, because it does not keep ASCII as it is.
pub fn from_head(head: &[u8]) -> Option<Choice> {
    if let Some((encoding, _)) = Encoding::for_bom(head).filter(|(encoding, _)| *encoding != UTF_8) {
        return Some((encoding, "it has a byte order mark"));
    }
    let zeros = |from: usize| head.iter().skip(from).step_by(2).filter(|byte| **byte == 0).count();
    let (even, odd) = (zeros(0), zeros(1));
    if even.max(odd) > head.len() / 16 && even.max(odd) > 4 * even.min(odd) + 1 {
        return Some((if odd > even { UTF_16LE } else { UTF_16BE }, "every other byte is zero"));
    }
    (declared(head) == Some(ISO_2022_JP) && head.is_ascii()).then_some((ISO_2022_JP, "it is declared"))
}

/// The encoding that the body or else its Content-Type names.
pub fn label(head: &[u8], content_type: Option<&str>) -> Option<&'static Encoding> {
    let served = content_type.and_then(|value| {
        let value = value.to_ascii_lowercase();
        encoding_named(value.split_once("charset=")?.1.split(';').next()?.trim_matches(['"', '\'', ' ']))
    });
    let marked = head.starts_with(b"\xef\xbb\xbf").then_some(UTF_8);
    [declared(head), marked, served].into_iter().flatten().find(|label| label.is_ascii_compatible())
}

fn declared(head: &[u8]) -> Option<&'static Encoding> {
    let rest = &head[memmem::find(head, b"<?xml")?..];
    let declaration = &rest[..memchr::memchr(b'>', rest)?];
    let rest = &declaration[memmem::find(declaration, b"encoding")?..];
    encoding_named(str::from_utf8(rest.split(|byte| matches!(byte, b'"' | b'\'')).nth(1)?).ok()?)
}

/// Chooses for a body that is not all UTF-8, by reading on until there is enough to go by.
pub fn survey(stream: Stream, label: Option<&'static Encoding>) -> Result<Choice> {
    let evidence = evidence(stream)?;
    let (mut valid, mut invalid) = (0, 0);
    for piece in evidence.utf8_chunks() {
        valid += piece.valid().chars().filter(|character| !character.is_ascii()).count();
        invalid += usize::from(!piece.invalid().is_empty());
    }
    if valid >= invalid || invalid == 1 && label == Some(UTF_8) {
        return Ok((UTF_8, "it is valid UTF-8 but for a few bytes"));
    }
    if let Some(label) = label.filter(|label| *label != UTF_8 && is_credible(label, &evidence)) {
        return Ok((label, "it is declared"));
    }
    let letters = without_signs(&evidence);
    if letters.is_ascii() {
        return Ok((WINDOWS_1252, "it is not UTF-8, and has only signs such as £ beside ASCII"));
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&letters, false);
    Ok((detector.guess(None, Utf8Detection::Deny), "it is not UTF-8, and its letters fit this encoding best"))
}

/// Blanks the signs of Windows-1252 that stand where a sign would. The detector takes `£5` for Polish.
fn without_signs(evidence: &[u8]) -> Vec<u8> {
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
    let byte = |at: usize| evidence.get(at).copied().unwrap_or(b' ');
    let blanked = |at: usize| {
        let (before, after) = (byte(at.wrapping_sub(1)), byte(at + 1));
        if before.is_ascii() && after.is_ascii() && is_sign(before, byte(at), after) {
            b' '
        } else {
            byte(at)
        }
    };
    (0..evidence.len()).map(blanked).collect()
}

fn is_credible(label: &'static Encoding, evidence: &[u8]) -> bool {
    let high = evidence.iter().filter(|byte| !byte.is_ascii()).count();
    if label == WINDOWS_1252 {
        // Servers name Latin-1 by default. Its accents stand alone, while other scripts come in runs.
        let in_runs = evidence.windows(3).filter(|bytes| bytes.iter().all(|byte| *byte >= 0xc0)).count();
        return in_runs < 4 || in_runs * 5 < high;
    }
    let damaged = label.decode_without_bom_handling(evidence).0.matches('\u{fffd}').count();
    damaged <= 1 + high / 50
}

/// The stretches of the body that are not ASCII, each with a little of what surrounds it.
fn evidence(mut stream: Stream) -> Result<Vec<u8>> {
    let (mut evidence, mut buffer) = (Vec::new(), vec![0; 64 << 10]);
    let (mut read, mut ascii_run) = (0, 0);
    while evidence.len() < ENOUGH_EVIDENCE && read < LONGEST_SURVEY {
        let length = read_full(&mut stream, &mut buffer).map_err(decode_error)?;
        for (at, byte) in buffer[..length].iter().enumerate() {
            if byte.is_ascii() {
                ascii_run += 1;
            } else {
                let skipped = usize::saturating_sub(ascii_run, CONTEXT).min(CONTEXT);
                evidence.extend_from_slice(&buffer[at.saturating_sub(skipped)..at]);
                ascii_run = 0;
            }
            if ascii_run <= CONTEXT {
                evidence.push(*byte);
            }
        }
        read += length;
        if length < buffer.len() {
            break;
        }
    }
    Ok(evidence)
}

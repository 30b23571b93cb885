//! Guesses the size of a body's text without unpacking it.

use feedmill_spool::Part;

use super::layer::{codings, outermost};

/// How many times its packed size a feed's text usually is.
const USUAL_RATIO: u64 = 8;

/// The likely size of a body once it is unpacked, judged by its first bytes and its Content-Encoding.
///
/// It reads only a few bytes, so it may be called on an async thread. A body that is not packed, or cannot
/// be read, counts at its own size.
pub fn likely_text_bytes(part: &Part) -> u64 {
    if part.bundle.as_ref().is_some_and(|bundle| bundle.is_packed) {
        return part.bytes.saturating_mul(USUAL_RATIO);
    }
    let mut head = [0; 64];
    let length = part.data.read_at(&mut head, 0).unwrap_or(0);
    match outermost(&head[..length], codings(part.content_encoding.as_deref()).next().as_deref()) {
        Ok(Some(_)) => part.bytes.saturating_mul(USUAL_RATIO),
        _ => part.bytes,
    }
}

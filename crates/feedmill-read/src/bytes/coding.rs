//! What undecoded bytes must be like for decoding to leave a feed's structure as it is, and to replace nothing.

use std::borrow::Cow;

use encoding_rs::Encoding;
use memchr::memmem;

use super::charset::BOM;

/// The most bytes of UTF-8 that one byte in another encoding becomes.
pub const MAX_UTF8_GROWTH: usize = 3;

/// How the bytes that a [`Text`](super::Text) gives without decoding them are encoded.
#[derive(Clone, Copy, PartialEq)]
pub enum Coding {
    /// All so far were ASCII, and the first other byte is yet to decide the encoding.
    Ascii,
    Utf8,
    /// Each byte is a character, and ASCII is itself.
    CodePage(CodePage),
    /// They have been decoded after all. In an encoding such as Shift JIS, an ASCII byte may be half a character.
    Decoded,
}

#[derive(Clone, Copy, PartialEq)]
pub struct CodePage {
    encoding: &'static Encoding,
    /// A bit for each byte from 0x80 on that is no character.
    unassigned: u128,
}

impl CodePage {
    pub fn new(encoding: &'static Encoding) -> CodePage {
        let is_unassigned =
            |bit: &u8| encoding.decode_without_bom_handling_and_without_replacement(&[0x80 + bit]).is_none();
        CodePage { encoding, unassigned: (0..0x80).filter(is_unassigned).map(|bit| 1 << bit).sum() }
    }

    fn has_unassigned(self, bytes: &[u8]) -> bool {
        let mut rest = self.unassigned;
        while rest != 0 {
            let first = 0x80 + rest.trailing_zeros() as u8;
            let [a, b, c] = [(); 3].map(|()| {
                let byte = if rest == 0 { first } else { 0x80 + rest.trailing_zeros() as u8 };
                rest &= rest.wrapping_sub(1);
                byte
            });
            if memchr::memchr3(a, b, c, bytes).is_some() {
                return true;
            }
        }
        false
    }
}

impl Coding {
    /// The encoding that the bytes still have to be decoded from, unless they are UTF-8.
    pub fn encoding(self) -> Option<&'static Encoding> {
        if let Coding::CodePage(page) = self { Some(page.encoding) } else { None }
    }

    /// How many times as long the bytes may be once they are decoded.
    pub fn growth(self) -> usize {
        self.encoding().map_or(1, |_| MAX_UTF8_GROWTH)
    }

    /// How many of the bytes have an encoding that is known.
    pub fn readable_length(self, bytes: &[u8]) -> usize {
        if self == Coding::Ascii { Encoding::ascii_valid_up_to(bytes) } else { bytes.len() }
    }

    /// Whether readable bytes decode without a replacement, and hide nothing that only looks like UTF-8.
    pub fn is_valid(self, bytes: &[u8]) -> bool {
        match self {
            Coding::Ascii | Coding::Decoded => true,
            Coding::Utf8 => simdutf8::basic::from_utf8(bytes).is_ok(),
            Coding::CodePage(page) => !page.has_unassigned(bytes) && memmem::find(bytes, BOM).is_none(),
        }
    }
}

/// Bytes in `encoding` as UTF-8. Without an encoding, they are that already.
#[inline]
pub fn decoded<'a>(bytes: &'a [u8], encoding: Option<&'static Encoding>) -> Cow<'a, [u8]> {
    match encoding.map(|encoding| encoding.decode_without_bom_handling(bytes).0) {
        Some(Cow::Owned(text)) => text.into_bytes().into(),
        Some(Cow::Borrowed(_)) | None => bytes.into(),
    }
}

/// The bytes that decode to `text`. There are none if it may have a character that replaced bad ones.
pub fn encoded<'a>(text: &'a [u8], encoding: Option<&'static Encoding>) -> Option<Cow<'a, [u8]>> {
    let text = simdutf8::basic::from_utf8(text).ok().filter(|text| !text.contains('\u{fffd}'))?;
    let Some(encoding) = encoding else { return Some(text.as_bytes().into()) };
    let (bytes, _, is_lossy) = encoding.encode(text);
    (!is_lossy).then_some(bytes)
}

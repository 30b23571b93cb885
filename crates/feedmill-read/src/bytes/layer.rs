//! Recognises compression and archives by their content, and not by a file's name.

use crate::Result;
use crate::error::{CHECK_URL, not_a_feed};

const REPACK: &str = "publish the feed plain, or as gzip, zip, zstd or bzip2";

/// One layer around a body's text.
#[derive(Clone, Copy, PartialEq)]
pub enum Layer {
    Compressed(Codec),
    Zip,
    /// A compound file, which is what holds an xls workbook.
    Xls,
}

/// A compression that is decoded as a stream.
#[derive(Clone, Copy, PartialEq)]
pub enum Codec {
    Gzip,
    Zstd,
    Bzip2,
    Brotli,
    Zlib,
    Deflate,
}

impl Layer {
    /// The name that `inspect` shows.
    pub fn name(self) -> &'static str {
        match self {
            Layer::Compressed(Codec::Gzip) => "gzip",
            Layer::Compressed(Codec::Zstd) => "zstd",
            Layer::Compressed(Codec::Bzip2) => "bzip2",
            Layer::Compressed(Codec::Brotli) => "brotli",
            Layer::Compressed(Codec::Zlib) => "zlib",
            Layer::Compressed(Codec::Deflate) => "deflate",
            Layer::Zip => "zip",
            Layer::Xls => "xls",
        }
    }
}

/// Recognises the outermost layer of `head`, or fails if it is a known kind of file that is not a feed.
///
/// Brotli and deflate have no signature, so they need `coding` from the Content-Encoding header. Servers get
/// that header wrong, so it is ignored if the bytes are already text.
pub fn outermost(head: &[u8], coding: Option<&str>) -> Result<Option<Layer>> {
    let is_text = || {
        let has_controls = head.iter().any(|byte| *byte < b' ' && !byte.is_ascii_whitespace());
        !has_controls && str::from_utf8(head).map_or_else(|error| error.error_len().is_none(), |_| true)
    };
    let refuse = |what: &str, hint: &str| Err(not_a_feed(what, hint));
    Ok(Some(match (head, coding) {
        ([0x1f, 0x8b, ..], _) => Layer::Compressed(Codec::Gzip),
        ([0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..], _) => {
            Layer::Compressed(Codec::Zstd)
        }
        ([b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..], _) => Layer::Compressed(Codec::Bzip2),
        ([b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..], _) => Layer::Zip,
        (_, Some("br")) if !is_text() => Layer::Compressed(Codec::Brotli),
        ([a, b, ..], Some("deflate"))
            if a & 15 == 8 && u16::from_be_bytes([*a, *b]) % 31 == 0 && !is_text() =>
        {
            Layer::Compressed(Codec::Zlib)
        }
        (_, Some("deflate")) if !is_text() => Layer::Compressed(Codec::Deflate),
        ([0xd0, 0xcf, 0x11, 0xe0, ..], _) => Layer::Xls,
        ([b'%', b'P', b'D', b'F', ..], _) => return refuse("a PDF document", CHECK_URL),
        ([0x89, b'P', b'N', b'G', ..], _) => return refuse("a PNG image", CHECK_URL),
        ([0xff, 0xd8, 0xff, ..], _) => return refuse("a JPEG image", CHECK_URL),
        ([b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..], _) => return refuse("a GIF image", CHECK_URL),
        ([b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..], _) => {
            return refuse("a WebP image", CHECK_URL);
        }
        ([b'I', b'D', b'3', 2..=4, ..], _) => return refuse("an MP3 file", CHECK_URL),
        ([0xfd, b'7', b'z', b'X', b'Z', ..], _) => return refuse("an xz archive", REPACK),
        ([b'7', b'z', 0xbc, 0xaf, ..], _) => return refuse("a 7z archive", REPACK),
        ([b'R', b'a', b'r', b'!', 0x1a, ..], _) => return refuse("a RAR archive", REPACK),
        _ if matches!(head.get(257..263), Some(b"ustar\0" | b"ustar ")) && head.contains(&0) => {
            return refuse("a tar archive", REPACK);
        }
        _ => return Ok(None),
    }))
}

/// The codings in a `Content-Encoding` header, the outermost first.
pub fn codings(header: Option<&str>) -> impl Iterator<Item = String> {
    let codings = header.unwrap_or_default().rsplit(',').map(|coding| coding.trim().to_ascii_lowercase());
    codings.filter(|coding| coding != "identity")
}

//! Finds the cells of a row whose quotes are exactly as RFC 4180 has them, which nearly all are.

use fearless_simd::Simd;

use super::Dialect;
use crate::simd::{Block, WIDTH, odd_so_far};

/// Returns the length of the row that `text` starts with, or `None` if its quoting does not follow RFC 4180.
/// For each block of 64 bytes, `found` gets the block's offset and a mask of its delimiters.
#[inline(always)]
pub fn row<S: Simd>(
    simd: S,
    text: &[u8],
    dialect: Dialect,
    mut found: impl FnMut(usize, u64),
) -> Option<usize> {
    // These carry the state of the previous block's last byte into bit 0 of the next block.
    let mut was_inside = 0;
    let mut was_boundary = 1;
    let mut was_closing = 0;
    for at in (0..text.len()).step_by(WIDTH) {
        let block = Block::new(simd, text, at);
        let quotes = match dialect.quote {
            Some(quote) => block.equal(quote),
            None => 0,
        };
        let inside = odd_so_far(quotes ^ was_inside);
        let ends = block.either(b'\n', b'\r') & !inside;
        let in_row = ends.wrapping_sub(1) & !ends & block.all();
        let delimiters = block.equal(dialect.delimiter) & !inside;
        let boundaries = quotes | delimiters;
        let opening = quotes & inside;
        let closing = quotes & !inside;
        let opens_late = opening & !(boundaries << 1 | was_boundary);
        let closes_early = (closing << 1 | was_closing) & !boundaries;
        if (opens_late | closes_early) & in_row != 0 {
            return None;
        }
        found(at, delimiters & in_row);
        if ends != 0 {
            return Some(at + ends.trailing_zeros() as usize);
        }
        was_inside = inside >> 63;
        was_boundary = boundaries >> 63;
        was_closing = closing >> 63;
    }
    (was_inside == 0).then_some(text.len())
}

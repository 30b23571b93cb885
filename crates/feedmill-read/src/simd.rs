//! Searches 64 bytes at a time for several things at once, with the widest vectors that the CPU has.
//!
//! A function that takes a `Simd` must be inlined into a `dispatch!`, or it is compiled without them.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

pub const WIDTH: usize = 64;

/// Up to 64 bytes of a text. Its methods return masks in which bit 0 stands for the first byte.
#[derive(Clone, Copy)]
pub struct Block<S: Simd> {
    simd: S,
    bytes: u8x64<S>,
    /// Near the end of a text the last whole vector is loaded, and its masks are shifted.
    shift: usize,
}

impl<S: Simd> Block<S> {
    /// `at` must be inside the text.
    #[inline(always)]
    pub fn new(simd: S, text: &[u8], at: usize) -> Block<S> {
        if let Some(bytes) = text[at..].first_chunk() {
            return Block { simd, bytes: u8x64::load_array_ref(simd, bytes), shift: 0 };
        }
        let shift = WIDTH - (text.len() - at);
        let mut padded = [0; WIDTH];
        let bytes = match text.last_chunk() {
            Some(bytes) => bytes,
            None => {
                padded[shift..].copy_from_slice(&text[at..]);
                &padded
            }
        };
        Block { simd, bytes: u8x64::load_array_ref(simd, bytes), shift }
    }

    #[inline(always)]
    pub fn equal(self, byte: u8) -> u64 {
        self.bytes.simd_eq(u8x64::splat(self.simd, byte)).to_bitmask() >> self.shift
    }

    /// The same as two calls of `equal`, for the cost of about one.
    #[inline(always)]
    pub fn either(self, a: u8, b: u8) -> u64 {
        let [a, b] = [u8x64::splat(self.simd, a), u8x64::splat(self.simd, b)];
        (self.bytes.simd_eq(a) | self.bytes.simd_eq(b)).to_bitmask() >> self.shift
    }

    #[inline(always)]
    pub fn within(self, lowest: u8, highest: u8) -> u64 {
        let above = self.bytes - u8x64::splat(self.simd, lowest);
        above.simd_le(u8x64::splat(self.simd, highest - lowest)).to_bitmask() >> self.shift
    }

    /// A mask of the bytes that lie inside the text.
    #[inline(always)]
    pub fn all(self) -> u64 {
        u64::MAX >> self.shift
    }
}

/// Sets each bit up to which, itself included, `mask` has an odd number of bits. For quotes, those are inside them.
#[inline(always)]
pub fn odd_so_far(mask: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].iter().fold(mask, |odd, shift| odd ^ odd << shift)
}

/// The positions of a mask's set bits, lowest first.
#[inline(always)]
pub fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        position
    })
}

#[inline(always)]
pub fn count<S: Simd>(simd: S, text: &[u8], byte: u8) -> usize {
    let mut count = 0;
    for at in (0..text.len()).step_by(WIDTH) {
        count += Block::new(simd, text, at).equal(byte).count_ones() as usize;
    }
    count
}

/// Compares two short texts, such as names. For those, the call to `memcmp` that `==` makes costs more than the work.
#[inline(always)]
pub fn is_same_name(a: &[u8], b: &[u8]) -> bool {
    fn ends<const N: usize>(text: &[u8]) -> Option<(&[u8; N], &[u8; N])> {
        text.first_chunk().zip(text.last_chunk())
    }
    a.len() == b.len()
        && match a.len() {
            2..4 => ends::<2>(a) == ends(b),
            4..8 => ends::<4>(a) == ends(b),
            8..=16 => ends::<8>(a) == ends(b),
            _ => a == b,
        }
}

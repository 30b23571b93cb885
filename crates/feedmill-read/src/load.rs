//! What a reader needs while it works, and how its caller is told.

use crate::Result;

/// A reader's memory and progress.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    /// The most bytes that the reader holds before it reports again, apart from chunks that it has returned.
    pub memory: u64,
    /// How many bytes it will add to those if the rest of the body is like what has been read.
    pub memory_to_come: u64,
    /// How much text it has read, after unpacking.
    pub text_bytes: u64,
}

/// Is called before each read of the body, however long the next chunk takes. An error stops the reader, and
/// is returned by it unchanged.
pub type Watch<'a> = &'a dyn Fn(Load) -> Result<()>;

/// How much more of something there will be, if `so_far` was found in this `share` of the feed.
pub fn still_to_come(so_far: u64, share: f64) -> u64 {
    if share > 0.0 { (so_far as f64 * (1.0 / share - 1.0)) as u64 } else { 0 }
}

/// The peak memory of a hash table that grows from `before` to `after` items. While it grows, it holds its old
/// buckets too.
pub fn table_memory(before: usize, after: usize, item_bytes: usize) -> usize {
    let buckets = |items: usize| if items == 0 { 0 } else { (items * 8 / 7 + 1).next_power_of_two() };
    let old = if before > 0 && buckets(after) > buckets(before) { buckets(after) / 2 } else { 0 };
    (buckets(after) + old) * (item_bytes + 1)
}

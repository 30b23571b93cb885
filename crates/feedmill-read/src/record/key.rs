//! Which keys an app can store, and a substitute for a news entry's key that it cannot.

use twox_hash::XxHash3_128;

/// The longest key in bytes. It leaves room for a feed's id in an entry of a PostgreSQL index.
pub const MAX_KEY_BYTES: usize = 2048;

/// How much of an unusable key its substitute keeps, so that people can recognise it.
const KEPT_BYTES: usize = 200;

/// Whether a database can store and index the key.
#[inline]
pub fn is_usable(key: &str) -> bool {
    key.len() <= MAX_KEY_BYTES && !key.as_bytes().contains(&0)
}

/// The start of the key, and a hash of all of it.
pub fn substitute(key: &str) -> String {
    let start = key[..key.floor_char_boundary(KEPT_BYTES)].replace('\0', "");
    format!("{start}#{:032x}", XxHash3_128::oneshot(key.as_bytes()))
}

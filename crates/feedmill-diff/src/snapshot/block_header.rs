//! The header of every stored block: one byte of format version, and a checksum of the payload.

use feedmill_model::{Code, Error};
use serde::de::DeserializeOwned;
use twox_hash::XxHash3_64;

use crate::Result;

/// The format that is written. The crate's `upgrade` module converts the older ones.
pub const FORMAT_VERSION: u8 = 2;
/// The oldest format that can be read.
const OLDEST_FORMAT_VERSION: u8 = 1;
pub const HEADER_LENGTH: usize = 9;

pub fn corrupt(what: &str) -> Error {
    Error::new(Code::CorruptState, format!("the stored snapshot is damaged: {what}"))
        .hint("restore the database from a backup, or remove the feed and add it again")
}

/// Returns a buffer with room for the header. Append the payload to it, and then call `finish`.
pub fn new_block() -> Vec<u8> {
    vec![FORMAT_VERSION; HEADER_LENGTH]
}

/// Writes the payload's checksum into the header.
pub fn finish(mut data: Vec<u8>) -> Vec<u8> {
    let checksum = XxHash3_64::oneshot(&data[HEADER_LENGTH..]);
    data[1..HEADER_LENGTH].copy_from_slice(&checksum.to_le_bytes());
    data
}

pub fn version(data: &[u8]) -> Option<u8> {
    data.first().copied()
}

/// Checks and reads the one block that is JSON, which is the head.
pub fn decode_json<T: DeserializeOwned>(data: &[u8]) -> Result<T> {
    serde_json::from_slice(verify(data)?).map_err(|_| corrupt("its head cannot be read"))
}

/// Checks a block's version and checksum, and returns its payload.
pub fn verify(data: &[u8]) -> Result<&[u8]> {
    let ([version, checksum @ ..], payload) =
        data.split_first_chunk::<HEADER_LENGTH>().ok_or_else(|| corrupt("a block is missing"))?;
    if *version > FORMAT_VERSION {
        let message =
            format!("the snapshot has format {version}, and this Feedmill reads up to {FORMAT_VERSION}");
        return Err(Error::new(Code::DatabaseNewer, message).hint("upgrade Feedmill"));
    }
    match *version >= OLDEST_FORMAT_VERSION && u64::from_le_bytes(*checksum) == XxHash3_64::oneshot(payload) {
        true => Ok(payload),
        false => Err(corrupt("a checksum does not match")),
    }
}

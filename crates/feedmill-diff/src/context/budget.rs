//! Lets the caller limit the memory and the work of a comparison while it runs.

use crate::Result;

/// What a comparison has turned out to need so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// The most memory, in bytes, that it will hold before it is charged again.
    pub memory: u64,
    /// The peak that it will reach if the rest of the body is like what has been read. It is at least `memory`.
    pub projected_memory: u64,
    /// How much text it has read, after unpacking.
    pub text_bytes: u64,
}

/// Is told of a comparison's needs before they are met, and may stop it.
pub trait Budget: Sync {
    /// An error ends the comparison, and is returned by it unchanged.
    fn charge(&self, usage: Usage) -> Result<()>;
}

/// A budget that allows everything.
pub struct Unlimited;

impl Budget for Unlimited {
    fn charge(&self, _: Usage) -> Result<()> {
        Ok(())
    }
}

/// About how much memory a comparison needs at its peak, for this many records in this much text.
///
/// It is meant for a later scan of a catalogue with keys of ordinary length, and leaves out the caller's own
/// buffers. The budget is told of whatever else a feed turns out to need.
pub fn memory_estimate(records: u64, text_bytes: u64) -> u64 {
    let buffers = text_bytes.saturating_mul(6).min(text_bytes.saturating_add(4 << 20)).min(14 << 20);
    // Small records weigh more than their text while their chunks are being worked on.
    let in_flight = records.saturating_mul(128).min(8 << 20);
    records.saturating_mul(88).saturating_add((256 << 10) + buffers + in_flight + text_bytes / 256)
}

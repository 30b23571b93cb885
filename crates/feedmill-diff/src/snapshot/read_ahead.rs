//! Reads blocks while the ones before them are being decoded.

use std::sync::mpsc::sync_channel;

use crate::{Blocks, Result};

/// The most reads whose blocks are in memory at once, with the copies that the running one makes.
pub const READS_IN_MEMORY: usize = 4;

/// Visits each block in turn. If they take several reads, another thread makes those.
pub fn read_ahead(
    blocks: &mut dyn Blocks,
    ids: &[u64],
    per_read: usize,
    mut visit: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut read = |ids: &[u64]| {
        // A block that is missing then fails its checksum.
        blocks.read(ids).map(|found| found.into_iter().chain(std::iter::repeat(Vec::new())).take(ids.len()))
    };
    if ids.len() <= per_read {
        return if ids.is_empty() { Ok(()) } else { read(ids)?.try_for_each(|block| visit(&block)) };
    }
    std::thread::scope(|scope| {
        let (sender, receiver) = sync_channel(1);
        scope.spawn(move || ids.chunks(per_read).all(|ids| sender.send(read(ids)).is_ok()));
        receiver.into_iter().try_for_each(|found| found?.try_for_each(|block| visit(&block)))
    })
}

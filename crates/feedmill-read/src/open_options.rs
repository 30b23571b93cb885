//! What a feed is opened with.

use feedmill_model::Identity;
use feedmill_spool::SpoolDir;

use crate::{CHUNK_SIZE, ReadSpec};

/// A feed's settings, and what its last scan has stored.
#[derive(Clone, Copy)]
pub struct OpenOptions<'a> {
    /// The feed's settings.
    pub spec: &'a ReadSpec,
    /// The folder for data that outgrows memory.
    pub spool: &'a SpoolDir,
    /// The identity from the feed's last scan, which takes the place of detecting one.
    pub stored: Option<&'a Identity>,
    /// About how many bytes a chunk holds. Every size gives the same records.
    pub chunk_size: usize,
}

impl<'a> OpenOptions<'a> {
    /// The options for a feed that has not been read before.
    pub fn new(spec: &'a ReadSpec, spool: &'a SpoolDir) -> OpenOptions<'a> {
        OpenOptions { spec, spool, stored: None, chunk_size: CHUNK_SIZE }
    }
}

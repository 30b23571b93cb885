//! The interface between the readers of feed formats and the code that compares records.

use std::sync::{Arc, OnceLock};

use feedmill_model::{Identity, Mapping, Problem, Time};
use feedmill_shape::SampledField;
use feedmill_spool::{Data, SpoolDir};

use crate::{Chunk, Extent, Finding, Info, Pieces, Predictor, ReadSpec, Result};

/// The usual size of a chunk. It is small enough to stay in a core's cache between being read and hashed.
pub const CHUNK_SIZE: usize = 256 << 10;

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
    /// Where to put the fields of the first records, even if the feed then turns out to have no key.
    pub sampled: Option<&'a OnceLock<Vec<SampledField>>>,
}

impl<'a> OpenOptions<'a> {
    /// The options for a feed that has not been read before.
    pub fn new(spec: &'a ReadSpec, spool: &'a SpoolDir) -> OpenOptions<'a> {
        OpenOptions { spec, spool, stored: None, chunk_size: CHUNK_SIZE, sampled: None }
    }
}

/// A feed as a sequence of chunks of unparsed records, so that unchanged ones can be skipped by their hash.
pub trait RecordStream {
    /// The record path, key and mode that the feed is read with. Its `parts` are whole once the feed has ended.
    fn identity(&self) -> &Identity;

    /// Fills `chunk` with the next records. Returns false once the feed has ended, and an error if it is cut off.
    fn next_chunk(&mut self, chunk: &mut Chunk) -> Result<bool>;

    /// The same, but it leaves undecoded what it can, and does not split the records that `predictor` knows.
    fn next_predicted(&mut self, chunk: &mut Chunk, predictor: &mut dyn Predictor) -> Result<bool>;

    /// Offers what follows the latest chunk as pieces that can be read in parallel.
    fn pieces(&mut self) -> Option<Pieces> {
        None
    }

    /// Takes the next of those pieces in place of reading a chunk, and completes it. Returns false if it does not
    /// start where the stream stands. In any case, `next_chunk` goes on after the last piece that was accepted.
    fn accept(&mut self, _piece: &mut Chunk) -> Result<bool> {
        Ok(false)
    }

    /// How many bytes of the downloaded body have been read, for showing progress.
    fn bytes_read(&self) -> u64;

    /// The body as it was downloaded, which [`Chunk::offset`] points into.
    fn data(&self) -> Arc<Data>;

    /// The text encoding. It is final only at the end, because the first non-ASCII byte may come late.
    /// A spreadsheet has none.
    fn encoding(&self) -> Option<Finding>;

    /// Ends the stream, and returns what is known only once all of it has been read.
    fn finish(self: Box<Self>) -> StreamSummary;
}

/// What a feed holds besides its records.
pub struct StreamSummary {
    /// What a news feed says about itself. Other feeds have none.
    pub info: Option<Info>,
    /// How much text the feed has, once it is unpacked.
    pub text_bytes: u64,
    /// How many invalid byte sequences were replaced with U+FFFD.
    pub replaced: u64,
    /// Whether text before or after the document, such as a PHP warning, was skipped.
    pub has_stray_output: bool,
    /// The problems of the feed as a whole, such as records that were passed over.
    pub problems: Vec<Problem>,
    /// A problem for each name in the settings that no parsed record has. They count only if all were parsed.
    pub unknown_fields: Vec<Problem>,
    /// The product mapping, with any sources that turned up after the sample.
    pub mapping: Option<Box<Mapping>>,
    /// When the next of the products' sales starts or ends.
    pub next_sale_change: Option<Time>,
    /// The names of a table's columns, or of the first record's fields.
    pub source_fields: Vec<String>,
    /// What each part shows about whether the feed is whole.
    pub extents: Vec<Extent>,
}

//! A downloaded body, and the memory or file that holds it.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::SystemTime;

use feedmill_model::{Code, Error, MaskedUrl, SETTLING_TIME};
use serde::{Deserialize, Serialize};

use crate::Allowance;

/// One whole downloaded body. It is still compressed and encoded as it was sent.
#[derive(Debug)]
pub struct Part {
    /// The body itself.
    pub data: Data,
    /// The length of `data`.
    pub bytes: u64,
    /// The seeded XXH3-128 of `data`. A regular local file has none, because it is opened without being read.
    pub hash: Option<u128>,
    /// The `Content-Type` header.
    pub content_type: Option<String>,
    /// The content codings in the order they were applied, joined by commas.
    pub content_encoding: Option<String>,
    /// What the transport knows about further pages, and about the body's end.
    pub paging: Paging,
    /// Present if `data` holds the bodies of several pages or files.
    pub bundle: Option<Bundle>,
}

/// What the transport knows about whether a body is the whole feed: its further pages, and its end.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Paging {
    /// The target of the `Link` header whose `rel` is `next`, as it was sent.
    pub next: Option<String>,
    /// The number of records on all pages.
    pub total: Option<u64>,
    /// The number of pages.
    pub pages: Option<u64>,
    /// The URL that answered, which the body's links are relative to, unless it is the feed's own.
    #[serde(skip)]
    pub base: Option<MaskedUrl>,
    /// Whether the body is a page of a walk, which has already acted on what it says about other pages.
    pub is_walked: bool,
    /// Whether the publisher is known to have finished the body.
    pub ending: Ending,
}

/// Whether a body ends where its publisher meant it to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    /// Its length was declared, or it is a file that has lain unchanged.
    #[default]
    Sure,
    /// It may have been cut, or may still be written.
    Unsure {
        /// How many layers of compression the server added, which would wrap a cut body just as well.
        codings: usize,
    },
}

impl Ending {
    /// The ending of a file that was last `modified` then, by a clock that says `now`.
    pub fn of_file(modified: Option<SystemTime>, now: SystemTime) -> Ending {
        let age = modified.and_then(|modified| now.duration_since(modified).ok());
        if age.is_some_and(|age| age >= SETTLING_TIME) { Ending::Sure } else { Ending::Unsure { codings: 0 } }
    }
}

/// What the latest walk through a feed's pages has counted.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct WalkCounts {
    /// The pages that were read.
    pub pages: u64,
    /// Their records, before any are expanded or dropped.
    pub records: u64,
    /// How many of those were the same as an earlier one, byte for byte.
    pub repeats: u64,
    /// The total that the pages state.
    pub total: Option<u64>,
    /// The most records on one page.
    pub page_size: u64,
    /// Whether the last page had fewer, as the real last page mostly has.
    pub ends_short: bool,
    /// Whether pages were left unread on purpose.
    pub is_paused: bool,
}

/// Where the bodies of a [`Part`] that holds several are.
#[derive(Clone, Debug)]
pub struct Bundle {
    /// The bytes of each walk through the feed's pages, the latest first.
    pub(crate) walks: Vec<Range<u64>>,
    /// Whether any body came with a content coding.
    pub is_packed: bool,
    /// Present if the bodies are pages.
    pub counts: Option<WalkCounts>,
}

impl Part {
    /// A part with no hash and no headers.
    pub fn new(data: Data, bytes: u64) -> Part {
        Part {
            data,
            bytes,
            hash: None,
            content_type: None,
            content_encoding: None,
            paging: Paging::default(),
            bundle: None,
        }
    }

    /// The same part, with what is known about its end.
    pub fn with_ending(mut self, ending: Ending) -> Part {
        self.paging.ending = ending;
        self
    }

    /// Another handle to the same body.
    pub fn try_clone(&self) -> Result<Part, Error> {
        let data = match &self.data {
            Data::Memory(bytes) => Data::Memory(bytes.clone()),
            Data::Budgeted(bytes, allowance) => Data::Budgeted(Arc::clone(bytes), Arc::clone(allowance)),
            Data::File(file) => Data::File(file.try_clone().map_err(unreadable)?),
            Data::Slice(data, range) => Data::Slice(Arc::clone(data), range.clone()),
        };
        let content_type = self.content_type.clone();
        let content_encoding = self.content_encoding.clone();
        Ok(Part {
            data,
            bytes: self.bytes,
            hash: self.hash,
            content_type,
            content_encoding,
            paging: self.paging.clone(),
            bundle: self.bundle.clone(),
        })
    }
}

impl From<Vec<u8>> for Part {
    fn from(bytes: Vec<u8>) -> Part {
        let length = bytes.len() as u64;
        Part::new(Data::Memory(bytes), length)
    }
}

/// Bytes that any number of threads can read at once, each at its own offset.
#[derive(Debug)]
pub enum Data {
    /// Small data.
    Memory(Vec<u8>),
    /// Data that counts against a memory pool until it is dropped.
    Budgeted(Arc<Vec<u8>>, Arc<Allowance>),
    /// A spool file or a local feed. Its own position is never used.
    File(File),
    /// A range of other data.
    Slice(Arc<Data>, Range<u64>),
}

impl Data {
    /// Fills `buffer` from `offset` on.
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<(), Error> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.read_at(&mut buffer[filled..], offset + filled as u64)? {
                0 => return Err(Error::new(Code::Truncated, "the file shrank while it was read")),
                length => filled += length,
            }
        }
        Ok(())
    }

    /// Reads from `offset` on, and returns how many bytes that gave. It gives none at the end.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize, Error> {
        let start = usize::try_from(offset).unwrap_or(usize::MAX);
        let result = match self {
            Data::Memory(bytes) => bytes.get(start..).unwrap_or_default().read(buffer),
            Data::Budgeted(bytes, _) => bytes.get(start..).unwrap_or_default().read(buffer),
            Data::Slice(data, range) => {
                let start = range.start.saturating_add(offset);
                let length = range.end.saturating_sub(start).min(buffer.len() as u64) as usize;
                return if length == 0 { Ok(0) } else { data.read_at(&mut buffer[..length], start) };
            }
            Data::File(file) => loop {
                match file.read_at(buffer, offset) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    result => break result,
                }
            },
        };
        result.map_err(unreadable)
    }

    /// Reads all of the data in order.
    pub fn into_reader(self) -> DataReader {
        DataReader { data: self, position: 0 }
    }
}

fn unreadable(error: io::Error) -> Error {
    Error::new(Code::File, format!("cannot read the body: {error}"))
}

/// Reads [`Data`] from its start to its end.
pub struct DataReader {
    data: Data,
    position: u64,
}

impl Read for DataReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.data.read_at(buffer, self.position).map_err(io::Error::other)?;
        self.position += length as u64;
        Ok(length)
    }
}

//! The many bodies of one feed in a single temporary file, so that their number costs no memory or descriptors.
//!
//! Each body follows a fixed-size prefix with two lengths, and a label in JSON.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use feedmill_model::{Code, Error};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use crate::{Bundle, Data, Paging, Part, SpoolDir, WalkCounts};

const COPY_BYTES: usize = 128 << 10;
const PREFIX_BYTES: u64 = 16;

/// One body of a bundle.
pub struct Member {
    /// The page's or the file's name.
    pub name: String,
    /// How many walks came after the one that found it.
    pub age: usize,
    /// The body.
    pub part: Part,
}

/// What is stored about a body, ahead of it.
#[derive(Default, Serialize, Deserialize)]
struct Label {
    name: String,
    content_type: Option<String>,
    content_encoding: Option<String>,
    paging: Paging,
}

/// Appends bodies to a bundle. It blocks.
pub struct BundleWriter {
    dir: SpoolDir,
    file: Arc<Data>,
    bundle: Bundle,
    hasher: XxHash3_128,
}

impl BundleWriter {
    /// `seed` seeds the hash of the whole.
    pub fn new(dir: &SpoolDir, seed: u64) -> Result<BundleWriter, Error> {
        let file = Arc::new(Data::File(dir.create_file().map_err(|error| unwritable(dir, &error))?));
        let bundle = Bundle { walks: Vec::from_iter(std::iter::once(0..0)), is_packed: false, counts: None };
        Ok(BundleWriter { dir: dir.clone(), file, bundle, hasher: XxHash3_128::with_seed(seed) })
    }

    /// Starts another walk through the same pages.
    pub fn start_walk(&mut self) {
        self.bundle.walks.insert(0, self.end()..self.end());
        self.bundle.counts = None;
    }

    /// What the latest walk has counted.
    pub fn counts(&mut self) -> &mut Option<WalkCounts> {
        &mut self.bundle.counts
    }

    /// Adds a body, or each body of another bundle under its own name.
    pub fn add(&mut self, name: &str, part: Part) -> Result<(), Error> {
        if part.bundle.is_some() {
            return members(part).try_for_each(|member| member.and_then(|it| self.add(&it.name, it.part)));
        }
        let Part { data, bytes, content_type, content_encoding, paging, .. } = part;
        self.bundle.is_packed |= content_encoding.is_some();
        let label = Label { name: name.to_owned(), content_type, content_encoding, paging };
        let mut offset = 0;
        self.copy(&label, bytes as usize + 1, |buffer| {
            let length = buffer.len().min((bytes - offset) as usize);
            data.read_exact_at(&mut buffer[..length], offset)?;
            offset += length as u64;
            Ok(length)
        })
    }

    /// Adds what `input` gives as a body. `convert` turns its errors into ours.
    pub fn add_stream(
        &mut self,
        name: &str,
        mut input: impl Read,
        convert: fn(std::io::Error) -> Error,
    ) -> Result<(), Error> {
        let label = Label { name: name.to_owned(), ..Label::default() };
        self.copy(&label, COPY_BYTES, |buffer| input.read(buffer).map_err(convert))
    }

    /// Everything so far as one part. More may be added afterwards.
    pub fn part(&self) -> Part {
        let data = Data::Slice(Arc::clone(&self.file), 0..self.end());
        Part {
            hash: Some(self.hasher.finish_128()),
            bundle: Some(self.bundle.clone()),
            ..Part::new(data, self.end())
        }
    }

    fn copy(
        &mut self,
        label: &Label,
        likely_bytes: usize,
        mut read: impl FnMut(&mut [u8]) -> Result<usize, Error>,
    ) -> Result<(), Error> {
        let label = serde_json::to_vec(label).expect("a label has only text");
        let start = self.end();
        let mut buffer = vec![0; likely_bytes.min(COPY_BYTES)];
        let body_start = start + PREFIX_BYTES + label.len() as u64;
        let mut end = body_start;
        while let length @ 1.. = read(&mut buffer)? {
            self.write(&buffer[..length], end)?;
            end += length as u64;
        }
        let lengths = [label.len() as u64, end - body_start].map(u64::to_le_bytes);
        self.write(&[lengths.as_flattened(), &label].concat(), start)?;
        self.bundle.walks[0].end = end;
        Ok(())
    }

    fn write(&mut self, bytes: &[u8], offset: u64) -> Result<(), Error> {
        let full = || self.dir.full_error("the spool's disk is too full for the feed's parts");
        let _reservation = self.dir.reserve(bytes.len() as u64).ok_or_else(full)?;
        self.hasher.write(bytes);
        self.file().write_all_at(bytes, offset).map_err(|error| unwritable(&self.dir, &error))
    }

    fn file(&self) -> &File {
        let Data::File(file) = &*self.file else { unreachable!("a bundle is written to a file") };
        file
    }

    fn end(&self) -> u64 {
        self.bundle.walks[0].end
    }
}

/// The bodies of a bundle: those of the latest walk in their order, and then those of each earlier one.
pub fn members(part: Part) -> impl Iterator<Item = Result<Member, Error>> + Send {
    let data = Arc::new(part.data);
    let walks = part.bundle.into_iter().flat_map(|bundle| bundle.walks).enumerate();
    walks.flat_map(move |(age, mut rest)| {
        let data = Arc::clone(&data);
        std::iter::from_fn(move || (!rest.is_empty()).then(|| next_member(&data, &mut rest, age)))
    })
}

fn next_member(data: &Arc<Data>, rest: &mut Range<u64>, age: usize) -> Result<Member, Error> {
    // An error ends the walk.
    let start = std::mem::replace(&mut rest.start, rest.end);
    let mut lengths = [[0; 8]; 2];
    data.read_exact_at(lengths.as_flattened_mut(), start)?;
    let [label_bytes, bytes] = lengths.map(u64::from_le_bytes);
    let mut label = vec![0; label_bytes as usize];
    data.read_exact_at(&mut label, start + PREFIX_BYTES)?;
    let Label { name, content_type, content_encoding, paging } = serde_json::from_slice(&label)
        .map_err(|_| Error::new(Code::Spool, "a temporary file has been damaged"))?;
    let body_start = start + PREFIX_BYTES + label_bytes;
    rest.start = body_start + bytes;
    let body = Part::new(Data::Slice(Arc::clone(data), body_start..rest.start), bytes);
    Ok(Member { name, age, part: Part { content_type, content_encoding, paging, ..body } })
}

fn unwritable(dir: &SpoolDir, error: &std::io::Error) -> Error {
    dir.io_error(format!("the feed's parts could not be spooled: {error}"))
}

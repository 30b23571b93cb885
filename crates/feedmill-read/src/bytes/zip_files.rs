//! Unpacks the files of a zip archive that the `files` setting names.

use std::io::{self, Read};

use feedmill_model::{Code, Error, FilePattern, clip};
use feedmill_spool::{BundleWriter, Part, SpoolDir};
use zip::ZipArchive;

use super::Body;
use super::stream::decode_error;
use super::unpack::{Unpacker, seekable};
use super::unzip::{open_archive, unreadable};
use crate::error::unpacks_too_far;
use crate::load::{Load, Watch};
use crate::{ReadSpec, Result};

/// Returns a bundle of the archive's matching files.
pub fn unzip_files(
    part: Part,
    pattern: &FilePattern,
    spec: &ReadSpec,
    spool: &SpoolDir,
    watch: Watch,
) -> Result<Part> {
    let report = |text_bytes| watch(Load { memory: 3 << 20, memory_to_come: 0, text_bytes });
    let body = Body::new(part.data, part.bytes);
    let limit = spec.max_decoded_size;
    let unpacker = Unpacker { body, content_encoding: part.content_encoding, limit, spool: spool.clone() };
    let mut archive: ZipArchive<Body> = match unpacker.open_to_archive()? {
        Some((_, true)) => open_archive(unpacker.body)?,
        Some((stream, false)) => open_archive(seekable(stream, spool, &report)?)?,
        None => {
            let error =
                Error::new(Code::NotAFeed, "`files` or `newest` is set, but the source is no folder or zip");
            return Err(error.hint("leave those settings out, or end the URL of a folder with a slash"));
        }
    };
    let mut files = Vec::new();
    for index in 0..archive.len() {
        let file = archive.by_index_raw(index).map_err(unreadable)?;
        let name = String::from_utf8_lossy(file.name_raw()).into_owned();
        if pattern.matches(&name) {
            files.push((name, file.last_modified(), index));
        }
    }
    let mut bundle = BundleWriter::new(spool, 0)?;
    let mut read = 0;
    for (name, _, index) in pattern.choose(files, |(name, modified, _)| (name, *modified))? {
        let input = archive.by_index(index).map_err(unreadable)?;
        bundle.add_stream(
            &clip(&name, 200),
            Watched { input, read: &mut read, limit, report: &report },
            decode_error,
        )?;
    }
    Ok(bundle.part())
}

/// Counts what all the files unpack to.
struct Watched<'a, R> {
    input: R,
    read: &'a mut u64,
    limit: u64,
    report: &'a dyn Fn(u64) -> Result<()>,
}

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        *self.read += length as u64;
        if *self.read > self.limit {
            return Err(io::Error::other(unpacks_too_far("files are", self.limit)));
        }
        (self.report)(*self.read).map(|()| length).map_err(io::Error::other)
    }
}

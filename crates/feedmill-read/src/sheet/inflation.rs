//! Limits how far the parts of a zipped workbook inflate, since the parsers have no limit of their own.

use std::io::{self, Read};

use feedmill_model::{Code, Error, Size};
use zip::ZipArchive;

use super::Sheets;
use super::error::too_large;
use super::signs::Signs;
use crate::Result;
use crate::bytes::{Body, decode_error, unreadable};

/// Real sheets inflate up to about 50 times. A small part may inflate further.
const MAX_RATIO: u64 = 200;

/// The most bytes that a part of this packed size may inflate to.
pub fn max_inflated(packed: u64, sheets: &Sheets) -> u64 {
    packed.saturating_mul(MAX_RATIO).max(sheets.max_bytes() / 64).min(sheets.max_bytes())
}

pub fn inflates_too_far(limit: u64) -> Error {
    too_large("a part of the workbook inflates to more than", limit)
}

/// Inflates every part of an Excel workbook once, and charges for those that calamine keeps in memory. `open` reads
/// those, so it runs once they have passed, while the worksheets are still being checked.
pub fn check_and_open<T: Send>(
    archive: &mut ZipArchive<Body>,
    sheets: &mut Sheets,
    open: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let names = archive.file_names_raw().map(|name| String::from_utf8_lossy(name).to_lowercase());
    let is_worksheet: Vec<_> =
        names.map(|name| name.contains("worksheets/") && tag_memory(&name) == 0).collect();
    let (worksheets, others): (Vec<_>, Vec<_>) = (0..archive.len()).partition(|index| is_worksheet[*index]);
    let mut totals = Totals::default();
    check(archive, &others, &mut totals, sheets)?;
    std::thread::scope(|scope| {
        let opening = scope.spawn(open);
        let checked = check(archive, &worksheets, &mut totals, sheets);
        sheets.signs = totals.signs;
        checked.and(opening.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// What the parts that have been checked add up to.
#[derive(Default)]
struct Totals {
    memory: u64,
    inflated: u64,
    packed: u64,
    signs: Signs,
}

/// What calamine keeps for each tag of a part, or 0 if it streams the part.
fn tag_memory(name: &str) -> usize {
    match () {
        () if name.contains("sharedstrings") => 12,
        () if ["styles.", "workbook", ".rels"].iter().any(|kept| name.contains(kept)) => 256,
        () => 0,
    }
}

fn check(
    archive: &mut ZipArchive<Body>,
    parts: &[usize],
    totals: &mut Totals,
    sheets: &mut Sheets,
) -> Result<()> {
    let mut buffer = vec![0; 128 << 10];
    let archive_bytes = archive.clone().into_inner().size;
    for &index in parts {
        let part = archive.by_index(index).map_err(unreadable)?;
        let name = String::from_utf8_lossy(part.name_raw()).to_lowercase();
        // Parts that overlap would each get the allowance of the same bytes.
        let packed = part.compressed_size().min(archive_bytes.saturating_sub(totals.packed));
        totals.packed += packed;
        let limit = max_inflated(packed, sheets).min(max_inflated(archive_bytes, sheets) - totals.inflated);
        if part.size() > limit {
            return Err(inflates_too_far(limit));
        }
        let tag_memory = tag_memory(&name);
        let max_text = if name.ends_with(".xml") { sheets.limits().size } else { usize::MAX };
        let mut input = Bounded::new(part, limit, max_text);
        loop {
            let length = input.read(&mut buffer).map_err(decode_error)?;
            if length == 0 {
                break;
            }
            totals.inflated += length as u64;
            if tag_memory > 0 {
                totals.memory +=
                    (length + tag_memory * memchr::memchr_iter(b'<', &buffer[..length]).count()) as u64;
            } else if name.contains("worksheets/") {
                totals.signs.see(&buffer[..length]);
            }
            sheets.charge(totals.memory, totals.inflated)?;
        }
    }
    Ok(())
}

/// Markup whose size is limited, and in which no text between two tags is longer than a record may be.
pub struct Bounded<R> {
    input: R,
    limit: u64,
    read: u64,
    max_text: usize,
    since_tag: usize,
}

impl<R> Bounded<R> {
    pub fn new(input: R, limit: u64, max_text: usize) -> Bounded<R> {
        Bounded { input, limit, read: 0, max_text: max_text.max(1 << 20), since_tag: 0 }
    }
}

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        self.read += length as u64;
        self.since_tag =
            memchr::memrchr(b'<', &buffer[..length]).map_or(self.since_tag + length, |at| length - at);
        if self.read > self.limit {
            return Err(io::Error::other(inflates_too_far(self.limit)));
        }
        if self.since_tag > self.max_text {
            let message = format!("a text in the workbook is longer than {}", Size(self.max_text as u64));
            return Err(io::Error::other(
                Error::new(Code::TooLarge, message).hint("raise `max_record_size`"),
            ));
        }
        Ok(length)
    }
}

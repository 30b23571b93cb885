//! Reads a feed's past beside its snapshot, in one consistent view.

use feedmill_diff::{Blocks, Change, ChangeWriter, Undo, View, write_string};
use feedmill_model::{Code, Error, Time};
use feedmill_store::{PastVersion, Payload, SnapshotReader};
use memchr::memmem::Finder;
use rayon::prelude::*;
use tokio::runtime::Handle;

/// How many payloads are read at once.
const PAYLOADS_PER_READ: usize = 32;

/// Reads a snapshot's blocks and the feed's past. It blocks on the database, so use it off the async threads.
pub struct PastReader {
    pub snapshot: SnapshotReader,
    runtime: Handle,
}

/// The versions of a feed that `keep_history` covers.
pub struct Kept {
    /// The earliest time whose records are known.
    pub since: Time,
    /// Oldest first.
    pub versions: Vec<PastVersion>,
}

impl Kept {
    /// Whether the versions start with the feed's first scan, so that nothing came before them.
    pub fn is_whole(&self) -> bool {
        self.versions.first().is_some_and(is_first_scan)
    }
}

/// A first scan stores no changes, since its records follow from the later versions.
pub fn is_first_scan(version: &PastVersion) -> bool {
    version.payloads.is_empty()
}

impl PastReader {
    pub fn new(snapshot: SnapshotReader) -> PastReader {
        PastReader { snapshot, runtime: Handle::current() }
    }

    /// Fails if the feed keeps no history.
    pub fn kept(&mut self, now: Time) -> Result<Kept, Error> {
        let feed = &self.snapshot.feed;
        let Some((since, keep)) = feed.past_since().zip(feed.settings.keep_history()) else {
            let hint = "set `keep_history`, such as \"30d\"; the history starts then";
            return Err(Error::new(Code::NotKept, format!("{} keeps no history", feed.id())).hint(hint));
        };
        let mut past = self.runtime.block_on(self.snapshot.past())?;
        let since = since.max(past.pruned_through.unwrap_or(since)).max(now - keep);
        past.versions.retain(|version| version.at >= since);
        Ok(Kept { since, versions: past.versions })
    }

    /// The changes to undo to get the records as they were `at` a time, or only the record with this `key`.
    pub fn undo_after(&mut self, at: Time, key: Option<&str>, now: Time) -> Result<Undo, Error> {
        // Times are shown without their fraction, so a whole second includes all that happened within it.
        let at = if at.0 % 1000 == 0 { Time(at.0.saturating_add(999)) } else { at };
        let kept = self.kept(now)?;
        if at < kept.since {
            return Err(self.not_kept(&kept));
        }
        self.undo(&kept.versions[kept.versions.partition_point(|version| version.at <= at)..], key)
    }

    pub fn not_kept(&self, kept: &Kept) -> Error {
        let cause = format!("the history of {} starts at {}", self.snapshot.feed.id(), kept.since);
        Error::new(Code::NotKept, cause)
            .hint("give a later time; `keep_history` says how much is kept from now on")
    }

    /// The changes that undo these versions, which must be the latest.
    pub fn undo(&mut self, versions: &[PastVersion], key: Option<&str>) -> Result<Undo, Error> {
        let mut undo = Undo::default();
        self.for_each_payload(versions, key, |_, lines| undo.add(lines))?;
        Ok(undo)
    }

    /// Passes `visit` the changes of these versions as lines, or only those of one `key`, each with its version.
    pub fn for_each_payload<'v>(
        &mut self,
        versions: &'v [PastVersion],
        key: Option<&str>,
        mut visit: impl FnMut(&'v PastVersion, &[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let all = Vec::from_iter(
            versions.iter().flat_map(|version| version.payloads.iter().map(move |id| (version, *id))),
        );
        for batch in all.chunks(PAYLOADS_PER_READ) {
            let ids = Vec::from_iter(batch.iter().map(|(_, id)| *id));
            let unpack = |data: &Vec<u8>| {
                Payload::lines(data).map(|lines| key.map(|key| lines_of_key(&lines, key)).unwrap_or(lines))
            };
            let payloads = self.runtime.block_on(self.snapshot.payloads(&ids))?;
            let unpacked: Vec<_> = payloads.par_iter().map(unpack).collect();
            batch.iter().zip(unpacked).try_for_each(|((version, _), lines)| visit(version, &lines?))?;
        }
        Ok(())
    }

    pub fn write(&mut self, view: View, records: &mut dyn ChangeWriter) -> Result<(), Error> {
        let reading = &self.snapshot.feed.reading;
        let Some(head) = reading.head.clone() else { return Ok(()) };
        view.write(&head, reading.merge_head.clone().as_deref(), self, records)
    }
}

/// A query only reads blocks.
impl Blocks for PastReader {
    fn read(&mut self, ids: &[u64]) -> Result<Vec<Vec<u8>>, Error> {
        self.runtime.block_on(self.snapshot.blocks(ids))
    }

    fn write(&mut self, _: Vec<u8>) -> Result<u64, Error> {
        Err(Error::new(Code::Internal, "an export tried to write"))
    }

    fn discard(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

/// Searching for the key's JSON first saves parsing nearly every line.
fn lines_of_key(lines: &[u8], key: &str) -> Vec<u8> {
    let mut json = Vec::new();
    write_string(key, &mut json);
    let finder = Finder::new(&json);
    let mut found = Vec::new();
    let mut rest = lines;
    while let Some(at) = finder.find(rest) {
        let start = memchr::memrchr(b'\n', &rest[..at]).map_or(0, |end| end + 1);
        let end = memchr::memchr(b'\n', &rest[at..]).map_or(rest.len(), |end| at + end + 1);
        if Change::parse(rest[start..end].trim_ascii_end(), &mut String::new())
            .is_some_and(|it| it.key == key)
        {
            found.extend_from_slice(&rest[start..end]);
        }
        rest = &rest[end..];
    }
    found
}

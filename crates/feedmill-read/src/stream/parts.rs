//! Reads several sheets, pages or files as one feed. Each has its own format and header, and the first that has
//! records decides the identity.

use std::sync::Arc;

use feedmill_model::{Code, Error, Identity, Problem};
use feedmill_spool::{Data, Member, Part, SpoolDir};

use super::open_list::Unknowing;
use super::shared::Shared;
use crate::error::{too_many_records, unpacks_too_far};
use crate::load::Watch;
use crate::{Chunk, Finding, OpenOptions, Predictor, ReadSpec, RecordStream, Result, StreamSummary};

/// Opens one part.
pub type OpenPart = for<'a> fn(
    Part,
    OpenOptions,
    &Shared,
    &mut Vec<Finding>,
    Watch<'a>,
) -> Result<Box<dyn RecordStream + 'a>>;

/// The parts of a feed, and how to open them.
pub struct PartList {
    pub members: Box<dyn Iterator<Item = Result<Member>>>,
    /// The sum of their sizes, and the size of the downloaded body that they come from.
    pub bytes: u64,
    pub body_bytes: u64,
    /// What has been found out about the feed as a whole.
    pub problems: Vec<Problem>,
    pub open: OpenPart,
}

pub struct Parts<'a> {
    list: PartList,
    stream: Box<dyn RecordStream + 'a>,
    current: Place,
    /// The first chunk of a new feed, which was read to see that its part has records.
    first_chunk: Option<Chunk>,
    spec: ReadSpec,
    spool: SpoolDir,
    chunk_size: usize,
    watch: Watch<'a>,
    shared: Shared,
    /// What the finished parts of the latest walk hold besides their records.
    summary: Option<StreamSummary>,
    /// The size of all finished parts, and the records and the text of the current walk.
    done_bytes: u64,
    records: u64,
    text_bytes: u64,
    has_records: bool,
    share: f64,
}

/// Which part is being read.
struct Place {
    /// `None` if the feed has only one sheet.
    name: Option<Arc<str>>,
    age: usize,
    bytes: u64,
}

impl Place {
    fn of(member: &Member) -> Place {
        let name = (!member.name.is_empty()).then(|| member.name.as_str().into());
        Place { name, age: member.age, bytes: member.part.bytes }
    }

    fn name_extents(&self, mut summary: StreamSummary) -> StreamSummary {
        if self.name.is_some() {
            summary.extents.iter_mut().for_each(|extent| extent.name.clone_from(&self.name));
        }
        summary
    }

    fn add_to(&self, error: Error) -> Error {
        match (&self.name, &error.place) {
            (Some(name), Some(place)) => {
                let place = format!("{place} of {name:?}");
                error.at(place)
            }
            (Some(name), None) if !matches!(error.code, Code::Busy | Code::Cancelled) => {
                error.at(format!("{name:?}"))
            }
            _ => error,
        }
    }
}

impl<'a> Parts<'a> {
    pub fn open(
        mut list: PartList,
        options: OpenOptions,
        shared: &Shared,
        findings: &mut Vec<Finding>,
        watch: Watch<'a>,
    ) -> Result<Parts<'a>> {
        let first =
            list.members.next().ok_or_else(|| Error::new(Code::Internal, "the feed has no parts"))??;
        let current = Place::of(&first);
        let noted = findings.len();
        let stream = (list.open)(first.part, options, &shared.for_part(&first.name), findings, watch)
            .map_err(|error| current.add_to(error))?;
        let mut parts = Parts {
            list,
            stream,
            current,
            first_chunk: None,
            spec: options.spec.clone(),
            spool: options.spool.clone(),
            chunk_size: options.chunk_size,
            watch,
            shared: shared.clone(),
            summary: None,
            done_bytes: 0,
            records: 0,
            text_bytes: 0,
            has_records: options.stored.is_some(),
            share: 0.0,
        };
        // The identity must be known before any record is taken, and a part without records leaves it open.
        let mut chunk = Chunk::default();
        while !parts.has_records {
            // Grouped rows can be made into runs only if they are read with a predictor.
            let first = parts.stream.next_predicted(&mut chunk, &mut Unknowing);
            parts.has_records = first.map_err(|error| parts.current.add_to(error))?;
            if parts.has_records {
                parts.first_chunk = Some(std::mem::take(&mut chunk));
            } else if let Some(member) = parts.list.members.next() {
                findings.truncate(noted);
                parts.open_next(member?, findings)?;
            } else {
                break;
            }
        }
        Ok(parts)
    }

    /// Fills `chunk` through `next`, from the first part that still has records.
    fn next_with(
        &mut self,
        chunk: &mut Chunk,
        mut next: impl FnMut(&mut dyn RecordStream, &mut Chunk) -> Result<bool>,
    ) -> Result<bool> {
        match self.first_chunk.take() {
            Some(first) => *chunk = first,
            None => {
                while !next(&mut *self.stream, chunk).map_err(|error| self.current.add_to(error))? {
                    let Some(member) = self.list.members.next() else { return Ok(false) };
                    self.open_next(member?, &mut Vec::new())?;
                }
            }
        }
        self.records += chunk.count() as u64;
        if self.records > self.spec.max_records {
            return Err(too_many_records(self.spec.max_records));
        }
        self.share = (self.done_bytes as f64 + chunk.share * self.current.bytes as f64)
            / self.list.bytes.max(1) as f64;
        chunk.share = self.share;
        chunk.age = self.current.age;
        if let Some(name) = &self.current.name {
            // An offset must point into the one body that `data` returns.
            chunk.offset = None;
            chunk.part = Some(Arc::clone(name));
        }
        Ok(true)
    }

    fn open_next(&mut self, member: Member, findings: &mut Vec<Finding>) -> Result<()> {
        let finished = std::mem::replace(&mut self.current, Place::of(&member));
        let stored = Some(self.stream.identity()).filter(|_| self.has_records);
        let options =
            OpenOptions { stored, chunk_size: self.chunk_size, ..OpenOptions::new(&self.spec, &self.spool) };
        let next =
            (self.list.open)(member.part, options, &self.shared.for_part(&member.name), findings, self.watch);
        let next = next.map_err(|error| self.current.add_to(error))?;
        let summary = std::mem::replace(&mut self.stream, next).finish();
        self.done_bytes += finished.bytes;
        self.text_bytes += summary.text_bytes;
        if self.text_bytes > self.spec.max_decoded_size {
            return Err(unpacks_too_far("parts are", self.spec.max_decoded_size));
        }
        if finished.age != self.current.age {
            self.records = 0;
            self.text_bytes = 0;
        }
        if finished.age == 0 {
            self.summary = Some(merged(self.summary.take(), finished.name_extents(summary)));
        }
        Ok(())
    }
}

/// Keeps the first part's `info`, and the first problem of each code.
fn merged(earlier: Option<StreamSummary>, later: StreamSummary) -> StreamSummary {
    let Some(mut all) = earlier else { return later };
    all.replaced += later.replaced;
    all.text_bytes += later.text_bytes;
    all.has_stray_output |= later.has_stray_output;
    for problem in later.problems {
        if all.problems.iter().all(|known| known.code != problem.code) {
            all.problems.push(problem);
        }
    }
    all.extents.extend(later.extents);
    // The further pages that one part names may be the other parts. The comparison judges that from the extents.
    all.problems.retain(|problem| problem.code != crate::checks::page_signs::MORE_PAGES);
    if all.source_fields.is_empty() {
        all.source_fields = later.source_fields;
    }
    all
}

impl RecordStream for Parts<'_> {
    fn identity(&self) -> &Identity {
        self.stream.identity()
    }

    fn next_chunk(&mut self, chunk: &mut Chunk) -> Result<bool> {
        self.next_with(chunk, |stream, chunk| stream.next_chunk(chunk))
    }

    fn next_predicted(&mut self, chunk: &mut Chunk, predictor: &mut dyn Predictor) -> Result<bool> {
        self.next_with(chunk, |stream, chunk| stream.next_predicted(chunk, predictor))
    }

    fn bytes_read(&self) -> u64 {
        (self.list.body_bytes as f64 * self.share) as u64
    }

    fn data(&self) -> Arc<Data> {
        self.stream.data()
    }

    fn encoding(&self) -> Option<Finding> {
        None
    }

    fn finish(self: Box<Self>) -> StreamSummary {
        let Parts { stream, shared, summary, current, list, share, .. } = *self;
        let mut last = current.name_extents(stream.finish());
        // Records are parsed after their part has been read, so these two are whole only now.
        let mapping = shared.mapping().or(last.mapping.take());
        let unknown_fields = shared.unknown_fields(share > 0.0);
        let mut summary = match summary {
            Some(summary) if current.age > 0 => summary,
            earlier => merged(earlier, last),
        };
        summary.problems.extend(list.problems);
        StreamSummary { mapping, next_sale_change: shared.next_sale_change(), unknown_fields, ..summary }
    }
}

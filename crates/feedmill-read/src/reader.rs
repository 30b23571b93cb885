//! Streams an XML, CSV or JSON feed as chunks of raw records.

use std::sync::Arc;

use feedmill_model::{Code, Error, Identity, Mode, Size};
use feedmill_spool::{Data, Part, SpoolDir};

use crate::Result;
use crate::bytes::Text;
use crate::chunk::{Chunk, line_ends};
use crate::error::ErrorAt;
use crate::finding::{Finding, note};
use crate::group::Groups;
use crate::identity::{identify, identify_memory};
use crate::layout::{Layout, Sample};
use crate::limits::Limits;
use crate::load::{Watch, still_to_come};
use crate::news::Info;
use crate::portions::Portions;
use crate::problem::ProblemSet;
use crate::record::{ParseOptions, Parser, Syntax};
use crate::spec::ReadSpec;
use crate::splitter::Splitter;
use crate::stream::{RecordStream, StreamSummary};

/// The sample sizes that detection tries while it is unsure. A last attempt adds the record size limit.
const SAMPLE_SIZES: [usize; 3] = [256 << 10, 2 << 20, 8 << 20];

/// How much more filler than data a feed may have, unless `max_decoded_size` is raised. A spreadsheet with a
/// million empty rows of a few hundred columns has less.
const FILLER_BYTES: u64 = 512 << 20;

/// Unpacks and decodes a body, detects its layout, and returns its records as a stream.
///
/// `stored` is the identity from the feed's last scan, which takes the place of detecting one. A chunk
/// holds about `chunk_size` bytes, and every size gives the same records. What is detected is added to
/// `findings`, even if a later step fails.
pub fn open(
    part: Part,
    spec: &ReadSpec,
    spool: &SpoolDir,
    stored: Option<&Identity>,
    chunk_size: usize,
    findings: &mut Vec<Finding>,
) -> Result<Box<dyn RecordStream>> {
    open_watched(part, spec, spool, stored, chunk_size, findings, &|_| Ok(()))
}

/// Like [`open`], but tells `watch` what the reader needs as it works, and lets it stop the reader.
pub fn open_watched<'a>(
    part: Part,
    spec: &ReadSpec,
    spool: &SpoolDir,
    stored: Option<&Identity>,
    chunk_size: usize,
    findings: &mut Vec<Finding>,
    watch: Watch<'a>,
) -> Result<Box<dyn RecordStream + 'a>> {
    let text = Text::open(part, spec, spool, watch)?;
    Ok(Box::new(Reader::open(text, spec, spool, stored, chunk_size, findings)?))
}

struct Reader<'a> {
    identity: Identity,
    chunk_size: usize,
    text: Text<'a>,
    splitter: Splitter,
    options: Arc<ParseOptions>,
    limits: Limits,
    /// The text that has been read but not split yet.
    rest: Vec<u8>,
    /// The line on which `rest` starts.
    line: u64,
    /// The offset of `rest` in the decoded text.
    offset: u64,
    records: u64,
    max_records: u64,
    /// The raw bytes of all the records so far.
    record_bytes: u64,
    max_filler: u64,
    is_done: bool,
    /// The error to return if the feed ends without any record.
    if_empty: Option<Error>,
    /// Present if rows with the same key form one record.
    groups: Option<Groups>,
    portions: Portions,
}

impl<'a> Reader<'a> {
    fn open(
        mut text: Text<'a>,
        spec: &ReadSpec,
        spool: &SpoolDir,
        stored: Option<&Identity>,
        chunk_size: usize,
        findings: &mut Vec<Finding>,
    ) -> Result<Reader<'a>> {
        let limits = spec.limits;
        if !text.layers.names.is_empty() {
            note(findings, "compression", text.layers.names.join(" + "), "its first bytes say so");
        }
        let (noted, line) = (findings.len(), 1 + text.dropped.1 as u64);
        let mut sizes = SAMPLE_SIZES.into_iter().chain([limits.size.saturating_add(SAMPLE_SIZES[2])]);
        let (layout, identity) = loop {
            let size = sizes.next().ok_or_else(|| limits.too_large())?;
            text.peek(size)?;
            let (start, is_whole) = text.peeked();
            // Detection lists the sample's records, and may copy its header.
            let listing = start.len() + 16 * line_ends(start) as usize;
            text.report(listing)?;
            let sample = Sample { text: start, is_whole, spec, stored };
            findings.truncate(noted);
            let Some(mut layout) = sample.locate(findings)? else {
                if is_whole {
                    return Err(crate::error::truncated("the file ends within its header"));
                }
                continue;
            };
            let place = |(at, error): ErrorAt| error.at(format!("line {}", line + line_ends(&start[..at])));
            // A structural error is reported first, because any other error would only be a result of it.
            if let Some(error) = layout.error.take() {
                return Err(place(error));
            }
            let is_key_given = stored.is_some() || spec.key.is_some() && layout.record.is_some();
            let has_seen_enough = size >= SAMPLE_SIZES[2] && (is_key_given || !layout.records.is_empty());
            if layout.is_sure || is_whole || has_seen_enough {
                text.report(listing + identify_memory(&sample, &layout))?;
                crate::error_response::check(&sample, &layout)?;
                let identity = identify(&sample, &layout, findings).map_err(place)?;
                break (layout, identity);
            }
        };
        let Layout { mut splitter, syntax, is_syndicated, if_empty, records, .. } = layout;
        let is_news = is_syndicated && (identity.key.is_empty() || identity.mode == Mode::Rolling);
        if identity.key.is_empty() && !is_news && !records.is_empty() {
            let error = Error::new(Code::KeyMissing, "the feed is no longer RSS, Atom or JSON Feed");
            return Err(error.hint("if that is meant, set `key` and `rekey`"));
        }
        if let Some(envelope) = splitter.envelope() {
            envelope.0 = is_news.then(Vec::new);
        }
        Ok(Reader {
            options: Arc::new(ParseOptions::new(syntax, spec, &identity, is_news)),
            groups: identity.group_rows.then(|| Groups::new(spool)),
            identity,
            chunk_size,
            text,
            splitter,
            limits,
            rest: Vec::new(),
            line,
            offset: 0,
            records: 0,
            max_records: spec.max_records,
            record_bytes: 0,
            max_filler: FILLER_BYTES.max(spec.max_decoded_size / 8),
            portions: Portions::default(),
            is_done: false,
            if_empty,
        })
    }

    /// Fails if the text so far is mostly blank rows, white space and comments, and there is a lot of it.
    fn check_filler(&self) -> Result<()> {
        let data = self.record_bytes + self.splitter.other_data();
        if self.offset.saturating_sub(2 * data) <= self.max_filler {
            return Ok(());
        }
        let message =
            format!("the feed has over {} of blank rows, white space or comments", Size(self.max_filler));
        Err(Error::new(Code::TooLarge, message)
            .at(format!("line {}", self.line))
            .hint("ask the publisher to leave them out, or raise `max_decoded_size`"))
    }

    /// Notes the memory that the reader holds, of which `gathered` grows with the feed.
    fn note_memory(&mut self, gathered: usize) {
        // The envelope is parsed at the end, which takes several times its size.
        let envelope = self.splitter.envelope().and_then(|envelope| envelope.0.as_ref()).map_or(0, Vec::len);
        let held = gathered + self.rest.capacity() + self.portions.memory() + 6 * envelope;
        let share = if self.is_done { 1.0 } else { self.text.share(self.offset) };
        self.text.reader_memory = (held as u64, still_to_come(gathered as u64, share));
    }

    /// Gathers all the rows into groups, unless that has been done, and fills `chunk` with the next groups.
    fn next_groups(&mut self, groups: &mut Groups, chunk: &mut Chunk) -> Result<bool> {
        while self.next_rows(chunk)? {
            self.note_memory(groups.memory(chunk.count()));
            chunk.measure();
            self.text.report(chunk.memory() + chunk.options.parser_memory(chunk.raw(chunk.longest)))?;
            groups.add(chunk, &self.limits)?;
        }
        groups.close();
        groups.next(chunk, self.chunk_size)
    }

    /// Fills `chunk` with the next records as the file has them, before any grouping.
    fn next_rows(&mut self, chunk: &mut Chunk) -> Result<bool> {
        chunk.clear();
        chunk.text.push(&self.rest);
        self.rest.clear();
        let mut is_stuck = false;
        while chunk.records.is_empty() && !self.is_done {
            // Reading as much again each time keeps the search for the end of a long record linear.
            if is_stuck || chunk.text.len() < self.chunk_size {
                let wanted = self.chunk_size.max(chunk.text.len());
                self.text.read(&mut chunk.text, wanted)?;
            }
            let (is_last, line) = (self.text.has_ended(), self.line);
            let place =
                |(at, error): ErrorAt| error.at(format!("line {}", line + line_ends(&chunk.text[..at])));
            let used = self.splitter.split(&chunk.text, is_last, &mut chunk.records).map_err(place)?;
            is_stuck = chunk.records.is_empty();
            let too_large = chunk.records.iter().find(|record| record.len() > self.limits.size);
            let unfinished = (is_stuck && chunk.text.len() - used > self.limits.size).then_some(used);
            if let Some(at) = too_large.map(|record| record.start).or(unfinished) {
                return Err(place((at, self.limits.too_large())));
            }
            chunk.line = line;
            chunk.offset = self.text.is_verbatim().then_some(self.offset + self.text.dropped.0 as u64);
            self.line += line_ends(&chunk.text[..used]);
            self.offset += used as u64;
            self.record_bytes += chunk.records.iter().map(|record| record.len() as u64).sum::<u64>();
            self.check_filler()?;
            self.is_done = is_last && (is_stuck || used == chunk.text.len());
            match is_stuck {
                true => chunk.text.drop_front(used),
                false => self.rest.extend_from_slice(&chunk.text[used..]),
            }
        }
        self.records += chunk.records.len() as u64;
        if self.records > self.max_records {
            let message = format!("the feed has more than {} records", self.max_records);
            return Err(Error::new(Code::TooLarge, message).hint("raise `max_records`"));
        }
        match &self.splitter {
            Splitter::Xml(xml) if !matches!(self.options.syntax(), Syntax::Xml(scope) if *scope == xml.record_scope) =>
            {
                self.options = Arc::new(
                    ParseOptions::clone(&self.options).with_syntax(Syntax::Xml(xml.record_scope.clone())),
                );
            }
            Splitter::Json(json) if json.has_found_records => self.if_empty = None,
            _ => {}
        }
        chunk.options = self.options.clone();
        chunk.share = if self.is_done { 1.0 } else { self.text.share(self.offset) };
        match self.if_empty.take_if(|_| self.records == 0) {
            Some(error) => Err(error),
            None => Ok(!chunk.records.is_empty()),
        }
    }
}

impl RecordStream for Reader<'_> {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn next_chunk(&mut self, chunk: &mut Chunk) -> Result<bool> {
        if self.portions.next(chunk) {
            return Ok(true);
        }
        let mut groups = self.groups.take();
        let has_records = match &mut groups {
            Some(groups) => self.next_groups(groups, chunk),
            None => self.next_rows(chunk),
        }?;
        self.portions.divide(chunk);
        self.note_memory(groups.as_ref().map_or(0, |groups| groups.memory(0)));
        self.groups = groups;
        self.text.report(0)?;
        Ok(has_records)
    }

    fn data(&self) -> Arc<Data> {
        self.text.body().data.clone()
    }

    fn bytes_read(&self) -> u64 {
        self.text.body().consumed()
    }

    fn encoding(&self) -> Finding {
        let (encoding, why) = self.text.choice;
        Finding { name: "encoding", value: encoding.name().to_lowercase(), why: why.to_owned() }
    }

    fn finish(mut self: Box<Self>) -> StreamSummary {
        let syntax = match self.splitter {
            Splitter::Xml(_) => Syntax::Xml(Default::default()),
            _ => Syntax::Json,
        };
        let envelope = self.splitter.envelope().and_then(|envelope| envelope.0.take());
        let info = envelope.and_then(|envelope| {
            let mut parser = Parser::default();
            let document =
                parser.build(&ParseOptions::bare(syntax, self.limits), &envelope, &mut ProblemSet::default());
            Some(Info::new(&parser.tree, document.ok()?))
        });
        let has_stray_output = matches!(&self.splitter, Splitter::Xml(xml) if xml.has_stray_output);
        StreamSummary { info, replaced: self.text.replaced, has_stray_output }
    }
}

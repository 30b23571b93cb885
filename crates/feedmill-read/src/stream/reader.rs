//! Streams an XML, CSV or JSON feed as chunks of raw records.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use feedmill_model::{Code, Error, Identity, Mode, Size};
use feedmill_shape::{Tree, Value};
use feedmill_spool::{Data, Ending, Paging};
use memchr::memmem::Finder;

use super::chunk_limiter::ChunkLimiter;
use super::group::Groups;
use super::open_list::{OpenList, Predictor, Unknowing};
use super::pieces::Pieces;
use super::record_stream::{RecordStream, StreamSummary};
use super::shared::Shared;
use crate::bytes::{Choice, Coding, Text};
use crate::checks::envelope_checks::{EnvelopeChecks, EnvelopeFacts, parse_envelope};
use crate::checks::extent::{Extent, TextEnd};
use crate::detect::layout::Layout;
use crate::detect::sampling::detect;
use crate::error::{ErrorAt, too_many_records};
use crate::finding::Finding;
use crate::formats::splitter::Splitter;
use crate::load::still_to_come;
use crate::news::base;
use crate::record::chunk::{Chunk, Counts, LineEnd};
use crate::record::{ParseOptions, Syntax};
use crate::spec::address::link_base;
use crate::spec::limits::Limits;
use crate::{OpenOptions, Result};

/// How many times its size the envelope takes once it is parsed, at the end of the feed.
const PARSED_ENVELOPE_FACTOR: usize = 6;
/// How much more filler than data a feed may have, unless `max_decoded_size` is raised. A spreadsheet with a
/// million empty rows of a few hundred columns has less.
const FILLER_BYTES: u64 = 512 << 20;

pub struct Reader<'a> {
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
    line_end: LineEnd,
    /// Whether the text that has been split ends within a line.
    is_in_line: bool,
    may_be_cut: bool,
    /// The offset of `rest` in the text. What was cut without being decoded counts with the length that it had.
    offset: u64,
    records: u64,
    max_records: u64,
    /// The raw bytes of all the records so far.
    record_bytes: u64,
    max_filler: u64,
    is_done: bool,
    /// The error to return if the feed ends without any record.
    if_empty: Option<Error>,
    /// Present if a row cannot be read without the others.
    groups: Option<Groups>,
    /// Present while the splitter stands between two records of a list.
    list: Option<OpenList>,
    /// How strongly the list is avoided after it has been of little use, and how many chunks are still read without it.
    list_pause: (usize, usize),
    limiter: ChunkLimiter,
    envelope_checks: EnvelopeChecks,
    shared: Shared,
}

impl<'a> Reader<'a> {
    pub fn open(
        mut text: Text<'a>,
        options: OpenOptions,
        paging: Paging,
        shared: &Shared,
        findings: &mut Vec<Finding>,
    ) -> Result<Reader<'a>> {
        let OpenOptions { spec, spool, stored, chunk_size, sampled } = options;
        let limits = spec.limits;
        let line = 1 + text.dropped.1 as u64;
        let (layout, identity) = detect(&mut text, spec, stored, sampled, findings)?;
        let line_end = LineEnd::of(text.peeked().0);
        let first = layout.records.first().map(|range| &text.peeked().0[range.clone()]);
        let address = paging.base.as_ref().and_then(link_base).or_else(|| spec.address.clone());
        let head =
            &text.peeked().0[..layout.records.first().map_or(text.peeked().0.len(), |first| first.start)];
        let head = if layout.is_syndicated { head } else { &[] };
        let root_base = base::within(address, base::declared(head, None));
        let entry_base = base::within(root_base.clone(), base::declared(head, Some("channel")));
        let may_be_cut = layout.splitter.is_open_ended()
            && matches!(paging.ending, Ending::Unsure { codings } if text.layers.kinds.len() <= codings);
        let mut envelope_checks = EnvelopeChecks::new(first, &layout.syntax, paging, spec);
        envelope_checks.base = root_base;
        let Layout { mut splitter, syntax, is_syndicated, if_empty, records, .. } = layout;
        let is_news = is_syndicated && (identity.key.is_empty() || identity.mode == Mode::Rolling);
        if identity.key.is_empty() && !is_news && !records.is_empty() {
            let error = Error::new(Code::KeyMissing, "the feed is no longer RSS, Atom or JSON Feed");
            return Err(error.hint("if that is meant, set `key` and `rekey`"));
        }
        if let Some(envelope) = splitter.envelope() {
            envelope.is_open = true;
        }
        if let (Some(names), Syntax::Csv(table)) = (&shared.names, &syntax) {
            names.see_columns(&table.columns);
        }
        shared.names.iter().for_each(|names| names.see_identity(&identity));
        let mut parsing = ParseOptions::new(syntax, spec, &identity, is_news, shared.names.clone());
        parsing.base = entry_base.map(Arc::new);
        if let Some(own) = parsing.product_map.take_if(|_| !records.is_empty()) {
            parsing.product_map = Some(Arc::clone(shared.product_map.get_or_init(|| own)));
        }
        let groups = Groups::new(spool, &identity, parsing.syntax());
        Ok(Reader {
            options: Arc::new(parsing),
            groups,
            identity,
            chunk_size,
            text,
            splitter,
            limits,
            rest: Vec::new(),
            line,
            line_end,
            is_in_line: false,
            may_be_cut,
            offset: 0,
            records: 0,
            max_records: spec.max_records,
            record_bytes: 0,
            max_filler: FILLER_BYTES.max(spec.max_decoded_size / 8),
            list: None,
            list_pause: (0, 0),
            limiter: ChunkLimiter::default(),
            is_done: false,
            if_empty,
            envelope_checks,
            shared: shared.clone(),
        })
    }

    /// The document without its records, once all of those have been read. A table has none.
    pub fn document(&mut self) -> Option<(Tree, Value)> {
        parse_envelope(&self.splitter.envelope()?.text, &self.options, self.limits)
    }

    /// How much text has been read.
    pub fn text_bytes(&self) -> u64 {
        self.offset
    }

    /// Where `rest` starts in the body, if the text is verbatim.
    fn body_offset(&self) -> u64 {
        self.offset + self.text.dropped.0 as u64
    }

    /// Moves past the first `used` bytes of a chunk, which has their counts.
    fn pass(&mut self, chunk: &mut Chunk, used: usize) -> Result<()> {
        let text = &chunk.text[..used];
        chunk.line = self.line;
        self.line += chunk.counts.line_ends;
        chunk.passed.earlier = self.shared.runs.fetch_add(chunk.passed.positions.len() as u32, Relaxed);
        self.is_in_line = text.last().map_or(self.is_in_line, |byte| !matches!(byte, b'\n' | b'\r'));
        self.offset += used as u64;
        self.record_bytes += chunk.counts.record_bytes;
        self.splitter.add_other_data(chunk.counts.other_data);
        self.check_filler()
    }

    /// Moves past a chunk that was cut from the open list.
    fn pass_cut(&mut self, chunk: &mut Chunk) -> Result<()> {
        self.pass(chunk, chunk.text.len())?;
        chunk.share = self.text.share(self.offset);
        self.count_records(chunk)
    }

    /// Fills `chunk` from the open list, if there is one. Returns false if that has given no record.
    fn next_of_list(&mut self, chunk: &mut Chunk, predictor: &mut dyn Predictor) -> Result<bool> {
        let Some(list) = &self.list else { return Ok(false) };
        let coding = self.text.take_back(&mut self.rest);
        chunk.clear();
        if coding == Coding::Decoded {
            chunk.text.push(&std::mem::take(&mut self.rest));
            let wanted = self.chunk_size.saturating_sub(chunk.text.len());
            self.text.read(&mut chunk.text, wanted)?;
        } else {
            chunk.offset = self.text.position();
            self.text.read_undecoded(&mut chunk.text, self.chunk_size)?;
        }
        let used = list.cut(chunk, coding, predictor);
        if coding == Coding::Decoded {
            self.rest.extend_from_slice(&chunk.text[used..]);
        } else {
            self.text.give_back(&chunk.text[used..]);
            self.text.count_undecoded(used);
        }
        // An obstacle costs the list some work on the text after it, so a feed that has many is tried ever more rarely.
        let pause = if used < chunk.text.len() / 2 { 2 * self.list_pause.0 + 1 } else { 0 };
        self.list_pause = (pause, pause / 4);
        if pause > 0 {
            self.list = None;
        }
        chunk.text.truncate(used);
        if used > 0 { self.pass_cut(chunk).map(|()| true) } else { Ok(false) }
    }

    /// Limits a measured chunk, and reports the memory that is held now.
    fn hand_out(&mut self, chunk: &mut Chunk) -> Result<()> {
        self.limiter.divide(chunk);
        self.note_memory(self.groups.as_ref().map_or(0, |groups| groups.memory(0)));
        self.text.report(0)
    }

    fn count_records(&mut self, chunk: &Chunk) -> Result<()> {
        self.records += (chunk.count() + chunk.passed.records) as u64;
        if self.records > self.max_records { Err(too_many_records(self.max_records)) } else { Ok(()) }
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
        let envelope = self.splitter.envelope().map_or(0, |envelope| envelope.text.len());
        let buffers = self.rest.capacity() + self.limiter.memory() + PARSED_ENVELOPE_FACTOR * envelope;
        let held = gathered + buffers + self.options.pattern_memory();
        let share = if self.is_done { 1.0 } else { self.text.share(self.offset) };
        self.text.reader_memory = (held as u64, still_to_come(gathered as u64, share));
    }

    /// Gathers all the rows into groups, unless that has been done, and fills `chunk` with the next groups.
    fn next_groups(
        &mut self,
        groups: &mut Groups,
        chunk: &mut Chunk,
        predictor: Option<&mut dyn Predictor>,
    ) -> Result<bool> {
        let uses_list = predictor.is_some() && groups.may_be_in_runs();
        let predictor = match predictor {
            Some(predictor) if predictor.knows_runs() => predictor,
            _ => &mut Unknowing,
        };
        while uses_list && self.next_of_list(chunk, predictor)? || self.next_rows(chunk)? {
            self.note_memory(groups.memory(chunk.count()));
            let longest = (0..chunk.count()).map(|index| chunk.bytes(index)).max_by_key(|row| row.len());
            self.text.report(chunk.memory() + chunk.options.parser_memory(longest.unwrap_or_default()))?;
            groups.add(chunk, &self.limits)?;
        }
        groups.close();
        groups.next(chunk, self.chunk_size)
    }

    /// Without a `predictor`, every record is split and decoded.
    fn next(&mut self, chunk: &mut Chunk, predictor: Option<&mut dyn Predictor>) -> Result<bool> {
        if self.limiter.next(chunk) {
            return Ok(true);
        }
        let has_records = if let Some(mut groups) = self.groups.take() {
            let has_records = self.next_groups(&mut groups, chunk, predictor);
            self.groups = Some(groups);
            has_records?
        } else if predictor.map_or(Ok(false), |predictor| self.next_of_list(chunk, predictor))? {
            return self.hand_out(chunk).map(|()| true);
        } else {
            self.next_rows(chunk)?
        };
        if !has_records {
            self.identity.parts = self.shared.choices.all();
        }
        chunk.measure();
        self.hand_out(chunk).map(|()| has_records)
    }

    /// Fills `chunk` with the next records as the file has them, before any grouping.
    fn next_rows(&mut self, chunk: &mut Chunk) -> Result<bool> {
        chunk.clear();
        chunk.line_end = self.line_end;
        chunk.text.push(&self.rest);
        self.rest.clear();
        let mut is_stuck = false;
        while chunk.records.is_empty() && !self.is_done {
            // Reading as much again each time keeps the search for the end of a long record linear.
            if is_stuck || chunk.text.len() < self.chunk_size {
                let wanted = self.chunk_size.max(chunk.text.len());
                self.text.read(&mut chunk.text, wanted)?;
            }
            let is_last = self.text.has_ended();
            let line = self.line;
            let place = |(at, error): ErrorAt| {
                error.at(format!("line {}", line + chunk.line_end.count(&chunk.text[..at])))
            };
            let used = self.splitter.split(&chunk.text, is_last, &mut chunk.records).map_err(place)?;
            is_stuck = chunk.records.is_empty();
            let too_large = chunk.records.iter().find(|record| record.len() > self.limits.size);
            let unfinished = (is_stuck && chunk.text.len() - used > self.limits.size).then_some(used);
            if let Some(at) = too_large.map(|record| record.start).or(unfinished) {
                return Err(place((at, self.limits.too_large())));
            }
            chunk.offset = self.text.is_verbatim().then_some(self.body_offset());
            let record_bytes = chunk.records.iter().map(|record| record.len() as u64).sum();
            chunk.counts =
                Counts { line_ends: self.line_end.count(&chunk.text[..used]), record_bytes, other_data: 0 };
            self.pass(chunk, used)?;
            self.is_done = is_last && (is_stuck || used == chunk.text.len());
            match is_stuck {
                true => chunk.text.drop_front(used),
                false => self.rest.extend_from_slice(&chunk.text[used..]),
            }
        }
        self.count_records(chunk)?;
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
        self.list = None;
        if !self.is_done {
            match self.list_pause.1.checked_sub(1) {
                Some(left) => self.list_pause.1 = left,
                None => self.list = OpenList::after(chunk, &self.splitter, self.limits.size),
            }
        }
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
        self.next(chunk, None)
    }

    fn next_predicted(&mut self, chunk: &mut Chunk, predictor: &mut dyn Predictor) -> Result<bool> {
        self.next(chunk, Some(predictor))
    }

    fn pieces(&mut self) -> Option<Pieces> {
        self.text.position().filter(|_| !self.limiter.has_portions())?;
        let list = self.list.clone()?;
        let coding = Some(self.text.take_back(&mut self.rest)).filter(|coding| *coding != Coding::Decoded)?;
        let start = self.text.position()?;
        Some(Pieces {
            data: self.data(),
            span: start..self.text.body().size.max(start),
            piece_bytes: self.chunk_size,
            finder: Finder::new(&list.boundary.pattern).into_owned(),
            list,
            coding,
        })
    }

    fn accept(&mut self, piece: &mut Chunk) -> Result<bool> {
        let Some(start) = piece.offset.filter(|start| Some(*start) == self.text.position()) else {
            return Ok(false);
        };
        self.text.skip_to(start + piece.text.len() as u64);
        self.text.count_undecoded(piece.text.len());
        self.pass_cut(piece)?;
        self.limiter.pass(piece);
        self.text.report(0).map(|()| true)
    }

    fn data(&self) -> Arc<Data> {
        self.text.body().data.clone()
    }

    fn bytes_read(&self) -> u64 {
        self.text.body().consumed()
    }

    fn encoding(&self) -> Option<Finding> {
        let Choice { encoding, why, .. } = self.text.choice;
        Some(Finding { name: "encoding", value: encoding.name().to_lowercase(), why: why.to_owned() })
    }

    fn finish(mut self: Box<Self>) -> StreamSummary {
        let has_stray_output = matches!(&self.splitter, Splitter::Xml(xml) if xml.has_stray_output);
        let envelope =
            self.splitter.envelope().map(|envelope| std::mem::take(&mut envelope.text)).unwrap_or_default();
        let EnvelopeFacts { info, mut problems, source_fields, more, error } =
            self.envelope_checks.read(&envelope, &self.options, &self.identity, self.records);
        let end = match (self.splitter.is_open_ended(), self.is_in_line) {
            (false, _) => TextEnd::Closed,
            (true, false) => TextEnd::AfterLine,
            (true, true) => TextEnd::InLine,
        };
        let extent =
            Extent { name: None, records: self.records, end, may_be_cut: self.may_be_cut, more, error };
        let unknown_fields = self.shared.unknown_fields(self.records > 0);
        let mapping = self.options.product_map.as_ref().map(|map| Box::new(map.mapping()));
        problems.extend(mapping.iter().flat_map(|mapping| feedmill_shape::unmapped_fields(mapping)));
        StreamSummary {
            info,
            mapping,
            next_sale_change: self.options.product_map.as_ref().and_then(|map| map.next_sale_change()),
            source_fields,
            text_bytes: self.text.unpacked_bytes(),
            replaced: self.text.replaced,
            has_stray_output,
            problems,
            unknown_fields,
            extents: vec![extent],
        }
    }
}

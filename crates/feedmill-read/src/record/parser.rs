//! Parses a raw record into its key and its canonical JSON.

use feedmill_model::{Code, Error};
use feedmill_shape::{
    Detail, Input, ProblemKind, ProblemLog, ProblemSet, Shape, Shaper, Survey, Tree, Value,
};

use super::expansion::{Expansion, Progress};
use super::options::{ParseOptions, ROW_SEPARATOR, Syntax};
use super::output::{Output, Record};
use super::{key, write};
use crate::formats::rows::inherit;
use crate::formats::{csv, json, xml};
use crate::spec::limits::Limits;
use crate::{Result, news};

/// In a table of this many columns or more, a row with only its key is more likely a heading than a record.
const MIN_HEADED_WIDTH: usize = 3;

/// Parses raw records. Between records it holds only reusable buffers, so one parser can serve any feed.
#[derive(Default)]
pub struct Parser {
    pub(crate) tree: Tree,
    xml: xml::parse::Parser,
    csv: csv::parse::Parser,
    writer: write::Writer,
    shaper: Shaper,
    /// The details of the problems of the record with `explained_key`, if they are wanted.
    pub(super) details: Option<Vec<Detail>>,
    explained_key: String,
    /// The product in `tree`, if it has records left to give.
    pub(super) paused: Option<Expansion>,
}

/// The `entry` of a news item, as far as the JSON of its record shows it.
pub fn entry_of_record(record: &[u8]) -> Option<Vec<u8>> {
    let mut parser = Parser::default();
    let item = parser.build(&ParseOptions::default(), record, &mut ProblemSet::default()).ok()?;
    Some(news::Entry::new(&parser.tree, item).to_json(None))
}

impl Parser {
    /// Whether the JSON of a merged record passes the tests that `shape` has deferred.
    pub fn admits_merged(&mut self, shape: &Shape, record: &[u8]) -> Result<bool> {
        let text = as_text(record)?;
        self.tree.clear();
        let record =
            json::parse::parse(text, true, &Limits::NONE, &mut self.tree, &mut ProblemSet::default())?;
        Ok(shape.admits_merged(&mut self.tree, record))
    }

    /// Parses one raw record into the records that it gives, and appends their keys and bodies to `out`.
    ///
    /// It pauses after about a megabyte. [`resume`](Self::resume) then gives more, unless anything else is parsed first.
    #[inline]
    pub fn start(
        &mut self,
        options: &ParseOptions,
        raw: &[u8],
        out: &mut Output,
        records: &mut Vec<Record>,
    ) -> Result<Progress> {
        if let Some(expand) = &options.shape.expand {
            return self.expand(options, expand, raw, out, records);
        }
        records.push(match options.group_rows && options.shape.is_product {
            true => self.parse_product(options, raw, out)?,
            false => self.parse(options, raw, out)?,
        });
        Ok(Progress::Done)
    }

    /// Like [`start`](Self::start), with all of the records at once.
    pub fn parse_all(
        &mut self,
        options: &ParseOptions,
        raw: &[u8],
        out: &mut Output,
        records: &mut Vec<Record>,
    ) -> Result<()> {
        let mut progress = self.start(options, raw, out, records)?;
        while progress == Progress::Paused {
            progress = self.resume(options, out, records)?;
        }
        Ok(())
    }

    /// The key of a raw record before any `expand`. Returns the record, which stays in the tree.
    pub(crate) fn key(&mut self, options: &ParseOptions, raw: &[u8], out: &mut String) -> Result<Value> {
        self.tree.clear();
        let record = self.build(options, raw, &mut ProblemSet::default())?;
        key::write(
            &options.key,
            options.needed_key_parts,
            &self.tree,
            record,
            out,
            &mut ProblemSet::default(),
        );
        Ok(record)
    }

    /// Parses one raw record as one record, without `expand` and without merging a product's rows.
    pub fn parse(&mut self, options: &ParseOptions, raw: &[u8], out: &mut Output) -> Result<Record> {
        let key_start = out.keys.len();
        let body_start = out.bodies.len();
        let mut problems = ProblemSet::default();
        let mut entry = None;
        let mut entry_hashes = None;
        let first_end = options.group_rows.then(|| memchr::memchr(ROW_SEPARATOR, raw)).flatten();
        let (first, others) = raw.split_at(first_end.unwrap_or(raw.len()));
        self.tree.clear();
        let record = self.build(options, first, &mut problems)?;
        key::write(&options.key, options.needed_key_parts, &self.tree, record, &mut out.keys, &mut problems);
        if options.is_news {
            let read = news::Entry::new(&self.tree, record);
            let own_key = options.key.is_empty().then(|| read.key());
            // The hashes are those of the whole key, so that an entry that is stored under it is still found.
            entry_hashes =
                Some(Box::new(read.entry_hashes(own_key.as_deref().unwrap_or(&out.keys[key_start..]))));
            out.keys
                .extend(own_key.map(|own| if key::is_usable(&own) { own } else { key::substitute(&own) }));
            entry = Some(read.to_json(options.base.as_deref()));
        }
        let key = &out.keys[key_start..];
        if !key::is_usable(key) {
            problems.add(ProblemKind::BadKey);
        }
        let is_wide_row = matches!(&options.syntax, Syntax::Csv(table) if table.width >= MIN_HEADED_WIDTH);
        // An export that quotes nothing but its empty cells states that they are empty, as PostgreSQL's does.
        let states_empty_cells = || {
            raw.contains(&b'"') && raw.split(|byte| *byte == b'"').skip(1).step_by(2).all(<[u8]>::is_empty)
        };
        let is_heading =
            || key::is_dash(key) || self.tree.fields(record).nth(1).is_none() && !states_empty_cells();
        if is_wide_row && !options.group_rows && !key.is_empty() && is_heading() {
            problems.add(ProblemKind::KeyOnly);
            problems.add(ProblemKind::Heading);
        }
        let depth = match options.group_rows {
            true => self.write_group(options, record, others, key, &mut problems, &mut out.bodies)?,
            false => self.write_record(
                options,
                Input { key, ..Input::plain(record) },
                &mut problems,
                &mut out.bodies,
            )?,
        };
        options.limits.check_written(depth, out.bodies.len() - body_start)?;
        if let Some(entry) = entry {
            out.bodies.push(b'\n');
            out.bodies.extend(entry);
        }
        Ok(Record {
            key: key_start..out.keys.len(),
            body: body_start..out.bodies.len(),
            prefix_bytes: 0,
            problems,
            entry_hashes,
        })
    }

    /// The field and the value behind each problem of the record with this key. This parses the raw record again.
    pub fn explain(options: &ParseOptions, raw: &[u8], key: &str) -> Vec<Detail> {
        let mut parser =
            Parser { details: Some(Vec::new()), explained_key: key.to_owned(), ..Parser::default() };
        _ = match &options.shape.expand {
            Some(expand) => parser.explain_items(options, expand, raw, key),
            None => parser.parse_all(options, raw, &mut Output::default(), &mut Vec::new()),
        };
        parser.details.unwrap_or_default()
    }

    /// What a raw record is called, for a person who has to find it. This parses it again too.
    pub fn title(options: &ParseOptions, raw: &[u8]) -> Option<String> {
        let mut parser = Parser::default();
        let first_row = raw.split(|byte| options.group_rows && *byte == ROW_SEPARATOR).next()?;
        let record = parser.build(options, first_row, &mut ProblemSet::default()).ok()?;
        let sources = options.product_map.as_ref().map_or(&[][..], |map| map.sources_of("title"));
        Survey { tree: &mut parser.tree, records: vec![Input::plain(record)], columns: &[] }.title(sources)
    }

    #[inline]
    fn reshape(&mut self, options: &ParseOptions, input: Input, problems: &mut ProblemSet) -> Result<Value> {
        if let Some(names) = &options.names {
            names.see(&self.tree, input.record);
        }
        let details = self.details.as_mut().filter(|_| input.key == self.explained_key);
        let map = options.product_map.as_deref();
        let log = &mut ProblemLog { set: problems, details };
        self.shaper.apply(&options.shape, map, &mut self.tree, input, log)
    }

    /// Reshapes and writes a record that is in the tree, and returns the depth of its JSON.
    #[inline]
    pub(super) fn write_record(
        &mut self,
        options: &ParseOptions,
        input: Input,
        problems: &mut ProblemSet,
        out: &mut Vec<u8>,
    ) -> Result<usize> {
        let mut record = self.reshape(options, input, problems)?;
        if let Value::Text(_) = record {
            let name = self.tree.add_text(feedmill_shape::TEXT);
            self.tree.push(name, record);
            record = self.tree.object(0);
        }
        if let Value::Object(_) = record {
            return Ok(self.writer.write(&self.tree, record, out));
        }
        out.extend(b"{}");
        Ok(1)
    }

    /// Writes `{"rows": […]}`, and returns its depth. The first `row` is in the tree, and each of the `others`
    /// follows a separator. Rows are written one by one, so that a group fails as soon as it passes a limit.
    fn write_group(
        &mut self,
        options: &ParseOptions,
        mut row: Value,
        others: &[u8],
        key: &str,
        problems: &mut ProblemSet,
        out: &mut Vec<u8>,
    ) -> Result<usize> {
        let limits = &options.limits;
        let start = out.len();
        let mut fields = self.tree.members.len();
        let mut depth = 0;
        let mut ends = memchr::memchr_iter(ROW_SEPARATOR, others).skip(1).chain([others.len()]);
        let mut at = 0;
        let mut dropped = ProblemSet::default();
        loop {
            let mut own = ProblemSet::default();
            row = self.reshape(options, Input { key, ..Input::plain(row) }, &mut own)?;
            // A group counts as absent only if all of its rows do.
            problems.0 |= own.without_drop().0;
            dropped.0 |= own.0;
            if row != Value::Empty && !own.drops_record() {
                out.extend_from_slice(if out.len() == start { br#"{"rows":["# } else { b"," });
                depth = depth.max(self.writer.write(&self.tree, row, out));
            }
            if out.len() - start > limits.size {
                return Err(limits.group_too_large(key));
            }
            let Some(end) = ends.next().filter(|end| *end > at) else { break };
            self.tree.clear();
            row = self.build(options, &others[at + 1..end], problems)?;
            at = end;
            fields += self.tree.members.len();
            if fields > limits.fields {
                return Err(limits.group_too_wide(key));
            }
        }
        problems.0 |= if out.len() == start { dropped.0 } else { 0 };
        out.extend_from_slice(if out.len() == start { b"{}" } else { b"]}" });
        Ok(depth + 2)
    }

    /// Adds one raw record to the tree, without reshaping it.
    pub(crate) fn build(
        &mut self,
        options: &ParseOptions,
        raw: &[u8],
        problems: &mut ProblemSet,
    ) -> Result<Value> {
        if let Some(columns) = options.syntax.variants().filter(|columns| columns.parent.is_some())
            && let Some(end) = memchr::memchr(ROW_SEPARATOR, raw)
        {
            let row = self.build(options, &raw[..end], problems)?;
            let parent = self.build(options, &raw[end + 1..], &mut ProblemSet::default())?;
            return Ok(inherit(&mut self.tree, row, parent, columns));
        }
        let text = as_text(raw)?;
        match &options.syntax {
            Syntax::Xml(scope) => self.xml.parse(text, scope, &options.limits, &mut self.tree, problems),
            Syntax::Csv(table) => Ok(self.csv.parse(text, table, &mut self.tree, problems)),
            Syntax::Json => json::parse::parse(
                text,
                !options.drops_member_name,
                &options.limits,
                &mut self.tree,
                problems,
            ),
        }
    }
}

#[inline]
fn as_text(record: &[u8]) -> Result<&str> {
    simdutf8::basic::from_utf8(record).map_err(|_| Error::new(Code::Internal, "a record is not UTF-8"))
}

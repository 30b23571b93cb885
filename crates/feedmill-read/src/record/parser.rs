//! Parses a raw record into its key and its canonical JSON.

use feedmill_model::{Code, Error};

use super::options::{ParseOptions, ROW_SEPARATOR, Syntax};
use super::output::{Output, Record};
use super::{key, write};
use crate::problem::{Detail, ProblemKind, ProblemLog, ProblemSet};
use crate::tree::{self, Tree, Value};
use crate::{Result, csv, json, news, xml};

/// In a table of this many columns or more, a row with only its key is more likely a heading than a record.
const MIN_HEADED_WIDTH: usize = 3;

/// Parses raw records. It holds only reusable buffers, so one parser can serve any feed.
#[derive(Default)]
pub struct Parser {
    pub(crate) tree: Tree,
    xml: xml::parse::Parser,
    csv: csv::parse::Parser,
    writer: write::Writer,
    details: Option<Vec<Detail>>,
}

impl Parser {
    /// Parses one raw record, and appends its key and its body to `out`.
    pub fn parse(&mut self, options: &ParseOptions, raw: &[u8], out: &mut Output) -> Result<Record> {
        let (key_start, body_start) = (out.keys.len(), out.bodies.len());
        let (mut problems, mut entry, mut entry_hashes) = (ProblemSet::default(), None, None);
        let first_end = options.group_rows.then(|| memchr::memchr(ROW_SEPARATOR, raw)).flatten();
        let (first, others) = raw.split_at(first_end.unwrap_or(raw.len()));
        self.tree.clear();
        let record = self.build(options, first, &mut problems)?;
        write_key(options, &self.tree, record, &mut out.keys, &mut problems);
        if options.is_news {
            let read = news::Entry::new(&self.tree, record);
            let own_key = options.key.is_empty().then(|| read.key());
            // The hashes are those of the whole key, so that an entry that is stored under it is still found.
            entry_hashes =
                Some(Box::new(read.entry_hashes(own_key.as_deref().unwrap_or(&out.keys[key_start..]))));
            out.keys
                .extend(own_key.map(|own| if key::is_usable(&own) { own } else { key::substitute(&own) }));
            entry = serde_json::to_vec(&read).ok();
        }
        let key = &out.keys[key_start..];
        if !key::is_usable(key) {
            problems.add(ProblemKind::BadKey);
        }
        let is_wide_row = matches!(&options.syntax, Syntax::Csv(table) if table.width >= MIN_HEADED_WIDTH);
        if is_wide_row && !options.group_rows && !key.is_empty() && self.tree.fields(record).nth(1).is_none()
        {
            problems.add(ProblemKind::KeyOnly);
        }
        let depth = match options.group_rows {
            true => self.write_group(options, record, others, key, &mut problems, &mut out.bodies)?,
            false => self.write_record(options, record, &mut problems, &mut out.bodies),
        };
        options.limits.check_written_depth(depth)?;
        if out.bodies.len() - body_start > options.limits.size {
            return Err(options.limits.too_large_as_json());
        }
        if let Some(entry) = entry {
            out.bodies.push(b'\n');
            out.bodies.extend(entry);
        }
        Ok(Record {
            key: key_start..out.keys.len(),
            body: body_start..out.bodies.len(),
            problems,
            entry_hashes,
        })
    }

    /// The field and the value behind each of a record's problems, where it has them. This parses the record again.
    pub fn explain(options: &ParseOptions, raw: &[u8]) -> Vec<Detail> {
        let mut parser = Parser { details: Some(Vec::new()), ..Parser::default() };
        _ = parser.parse(options, raw, &mut Output::default());
        parser.details.unwrap_or_default()
    }

    #[inline]
    fn reshape(&mut self, options: &ParseOptions, record: Value, problems: &mut ProblemSet) -> Value {
        if let Some(names) = &options.names {
            names.see(&self.tree, record);
        }
        options.shape.apply(
            &mut self.tree,
            record,
            &mut ProblemLog { set: problems, details: self.details.as_mut() },
        )
    }

    /// Reshapes and writes a record that is in the tree, and returns the depth of its JSON.
    #[inline]
    fn write_record(
        &mut self,
        options: &ParseOptions,
        record: Value,
        problems: &mut ProblemSet,
        out: &mut Vec<u8>,
    ) -> usize {
        let mut record = self.reshape(options, record, problems);
        if let Value::Text(_) = record {
            let name = self.tree.add_text(tree::TEXT);
            self.tree.push(name, record);
            record = self.tree.object(0);
        }
        if let Value::Object(_) = record {
            return self.writer.write(&self.tree, record, out);
        }
        out.extend(b"{}");
        1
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
        let (limits, start) = (&options.limits, out.len());
        let (mut fields, mut depth) = (self.tree.members.len(), 0);
        let mut ends = memchr::memchr_iter(ROW_SEPARATOR, others).skip(1).chain([others.len()]);
        let mut at = 0;
        loop {
            row = self.reshape(options, row, problems);
            if row != Value::Empty {
                out.extend_from_slice(if out.len() == start { br#"{"rows":["# } else { b"," });
                depth = depth.max(self.writer.write(&self.tree, row, out));
            }
            if out.len() - start > limits.size {
                return Err(limits.group_too_large(key));
            }
            let Some(end) = ends.next().filter(|end| *end > at) else { break };
            self.tree.clear();
            row = self.build(options, &others[at + 1..end], problems)?;
            (at, fields) = (end, fields + self.tree.members.len());
            if fields > limits.fields {
                return Err(limits.group_too_wide(key));
            }
        }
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
        let text = || {
            simdutf8::basic::from_utf8(raw).map_err(|_| Error::new(Code::Internal, "a record is not UTF-8"))
        };
        match &options.syntax {
            Syntax::Xml(scope) => self.xml.parse(text()?, scope, &options.limits, &mut self.tree, problems),
            Syntax::Csv(table) => Ok(self.csv.parse(text()?, table, &mut self.tree, problems)),
            Syntax::Json => json::parse::parse(
                text()?,
                !options.drops_member_name,
                &options.limits,
                &mut self.tree,
                problems,
            ),
        }
    }
}

/// Writes the key. The parts of a composite key are joined by `|`, with `|` and `\` escaped in them.
fn write_key(
    options: &ParseOptions,
    tree: &Tree,
    record: Value,
    out: &mut String,
    problems: &mut ProblemSet,
) {
    if let [field] = &options.key[..] {
        return out.push_str(field.text(tree, record).unwrap_or_default());
    }
    let (start, mut present) = (out.len(), 0);
    for (index, field) in options.key.iter().enumerate() {
        out.push_str(if index > 0 { "|" } else { "" });
        let Some(part) = field.text(tree, record) else { continue };
        present += usize::from(index < options.needed_key_parts);
        for character in part.chars() {
            out.push_str(if matches!(character, '|' | '\\') { "\\" } else { "" });
            out.push(character);
        }
    }
    if present == 0 {
        out.truncate(start);
    } else if present < options.needed_key_parts {
        problems.add(ProblemKind::PartialKey);
    }
}

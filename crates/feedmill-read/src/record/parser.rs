//! Parses a raw record into its key and its canonical JSON.

use feedmill_model::{Code, Error};

use super::options::{ParseOptions, ROW_SEPARATOR, Syntax};
use super::output::{Output, Record};
use super::write;
use crate::field::Field;
use crate::problem::{ProblemKind, ProblemSet};
use crate::tree::{self, Span, Tree, Value};
use crate::{Result, csv, json, news, xml};

/// Parses raw records. It holds only reusable buffers, so one parser can serve any feed.
#[derive(Default)]
pub struct Parser {
    pub(crate) tree: Tree,
    xml: xml::parse::Parser,
    csv: csv::parse::Parser,
    writer: write::Writer,
}

impl Parser {
    /// Parses one raw record, and appends its key and its body to `out`.
    pub fn parse(&mut self, options: &ParseOptions, raw: &[u8], out: &mut Output) -> Result<Record> {
        let (key_start, body_start) = (out.keys.len(), out.bodies.len());
        let (mut problems, mut entry, mut entry_hashes) = (ProblemSet::default(), None, None);
        self.tree.clear();
        let mut record = Value::Empty;
        let row_ends = memchr::memchr_iter(ROW_SEPARATOR, if options.group_rows { raw } else { &[] });
        let mut start = 0;
        for end in row_ends.chain([raw.len()]) {
            record = self.build(options, &raw[start..end], &mut problems)?;
            if start == 0 {
                write_key(&options.key, &self.tree, record, &mut out.keys, &mut problems);
            }
            if start == 0 && options.is_news {
                let read = news::Entry::new(&self.tree, record);
                if options.key.is_empty() {
                    out.keys.push_str(&read.key());
                }
                entry_hashes = Some(Box::new(read.entry_hashes(&out.keys[key_start..])));
                entry = serde_json::to_vec(&read).ok();
            }
            record = options.shape.apply(&mut self.tree, record, &mut problems);
            if options.group_rows {
                self.tree.push(Span::default(), record);
            }
            start = end + 1;
        }
        if options.group_rows {
            let (name, rows) = (self.tree.add_text("rows"), self.tree.list(0));
            self.tree.push(name, rows);
            record = self.tree.object(0);
        }
        if let Value::Text(_) = record {
            let name = self.tree.add_text(tree::TEXT);
            self.tree.push(name, record);
            record = self.tree.object(0);
        }
        match record {
            Value::Object(_) => self.writer.write(&self.tree, record, &mut out.bodies),
            _ => out.bodies.extend(b"{}"),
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
            Syntax::Json => json::parse::parse(text()?, &options.limits, &mut self.tree, problems),
        }
    }
}

/// Writes the key. The parts of a composite key are joined by `|`, with `|` and `\` escaped in them.
fn write_key(fields: &[Field], tree: &Tree, record: Value, out: &mut String, problems: &mut ProblemSet) {
    if let [field] = fields {
        return out.push_str(field.text(tree, record).unwrap_or_default());
    }
    let (start, mut present) = (out.len(), 0);
    for (index, field) in fields.iter().enumerate() {
        out.push_str(if index > 0 { "|" } else { "" });
        let Some(part) = field.text(tree, record) else { continue };
        present += 1;
        for character in part.chars() {
            out.push_str(if matches!(character, '|' | '\\') { "\\" } else { "" });
            out.push(character);
        }
    }
    if present == 0 {
        out.truncate(start);
    } else if present < fields.len() {
        problems.add(ProblemKind::PartialKey);
    }
}

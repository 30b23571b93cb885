//! `group_rows`: brings the rows that share a key together, wherever in the feed they are.

use std::collections::HashMap;
use std::sync::Arc;

use feedmill_spool::{Spool, SpoolDir};
use twox_hash::XxHash3_128;

use crate::chunk::line_ends;
use crate::limits::Limits;
use crate::load::table_memory;
use crate::record::ROW_SEPARATOR;
use crate::{Chunk, ParseOptions, Parser, Result};

struct Row {
    offset: u64,
    length: usize,
    /// The index of the next row in the same group.
    next: Option<usize>,
}

struct Group {
    first: usize,
    last: usize,
    length: usize,
    line: u64,
    options: Arc<ParseOptions>,
}

/// The rows of a whole feed, grouped by key. Their bytes are in a spool, so memory use depends only on their
/// number.
pub struct Groups {
    spool: Spool,
    rows: Vec<Row>,
    groups: Vec<Group>,
    by_key: HashMap<u128, usize>,
    /// Whether a row without a key continues the row above, and the group of that row.
    continues: bool,
    last_group: Option<usize>,
    handed_out: usize,
    /// The bytes in the spool, and the length of the longest group.
    spooled: usize,
    longest: usize,
    parser: Parser,
    key: String,
}

impl Groups {
    pub fn new(dir: &SpoolDir, continues: bool) -> Groups {
        let (rows, groups, by_key, parser, key) = Default::default();
        Groups {
            spool: Spool::new(dir),
            rows,
            groups,
            by_key,
            continues,
            last_group: None,
            handed_out: 0,
            spooled: 0,
            longest: 0,
            parser,
            key,
        }
    }

    /// The memory that the groups hold once `more` rows have been added.
    pub fn memory(&self, more: usize) -> usize {
        let lists =
            (self.rows.len() + more) * size_of::<Row>() + (self.groups.len() + more) * size_of::<Group>();
        let table = table_memory(self.by_key.len(), self.by_key.len() + more, size_of::<(u128, usize)>());
        lists + lists / 8 + table + Spool::memory(self.spooled + more * 64) + self.longest
    }

    /// Frees what only adding rows needs.
    pub fn close(&mut self) {
        self.by_key = HashMap::new();
    }

    pub fn add(&mut self, chunk: &Chunk, limits: &Limits) -> Result<()> {
        let offset = self.spool.append(&chunk.text)?;
        self.spooled += chunk.text.len();
        let (mut line, mut counted) = (chunk.line, 0);
        for range in &chunk.records {
            line += line_ends(&chunk.text[std::mem::replace(&mut counted, range.start)..range.start]);
            let (raw, place) = (&chunk.text[range.clone()], || format!("line {line}"));
            self.key.clear();
            let key = match chunk.options.extract_key(raw) {
                Some(key) => key,
                None => {
                    self.parser.key(&chunk.options, raw, &mut self.key).map_err(|error| error.at(place()))?;
                    &self.key
                }
            };
            let (row, fresh) = (self.rows.len(), self.groups.len());
            self.rows.push(Row { offset: offset + range.start as u64, length: raw.len(), next: None });
            let index = if key.is_empty() {
                self.last_group.filter(|_| self.continues).unwrap_or(fresh)
            } else {
                *self
                    .last_group
                    .insert(*self.by_key.entry(XxHash3_128::oneshot(key.as_bytes())).or_insert(fresh))
            };
            let Some(group) = self.groups.get_mut(index) else {
                self.groups.push(Group {
                    first: row,
                    last: row,
                    length: raw.len(),
                    line,
                    options: chunk.options.clone(),
                });
                continue;
            };
            self.rows[std::mem::replace(&mut group.last, row)].next = Some(row);
            group.length += 1 + raw.len();
            self.longest = self.longest.max(group.length);
            if group.length > limits.size {
                return Err(limits.group_too_large(key).at(place()));
            }
        }
        Ok(())
    }

    /// Fills `chunk` with one raw record for each group, in the order of their first rows.
    pub fn next(&mut self, chunk: &mut Chunk, size: usize) -> Result<bool> {
        chunk.clear();
        for group in &self.groups[self.handed_out..] {
            if chunk.records.is_empty() {
                chunk.options = group.options.clone();
            } else if chunk.text.len() >= size || !Arc::ptr_eq(&chunk.options, &group.options) {
                break;
            }
            let (start, mut next) = (chunk.text.len(), Some(group.first));
            while let Some(row) = next.map(|index| &self.rows[index]) {
                self.spool.read_exact_at(chunk.text.grow(row.length), row.offset)?;
                next = row.next;
                chunk.text.push(if next.is_some() { &[ROW_SEPARATOR] } else { &[] });
            }
            chunk.records.push(start..chunk.text.len());
            chunk.lines.push(group.line);
        }
        self.handed_out += chunk.records.len();
        chunk.share = self.handed_out as f64 / self.groups.len().max(1) as f64;
        Ok(!chunk.records.is_empty())
    }
}

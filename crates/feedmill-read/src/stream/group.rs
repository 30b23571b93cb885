//! Brings rows together, wherever in the feed they are: those that share a key, or a variant and its parent.

use std::collections::HashMap;
use std::sync::Arc;

use feedmill_model::{Code, Error, Identity};
use feedmill_shape::Field;
use feedmill_spool::{ReadWindow, Spool, SpoolDir};
use twox_hash::XxHash3_128;

use crate::formats::rows::Parents;
use crate::load::table_memory;
use crate::record::spacing::{Link, Place, Spacing};
use crate::record::{ROW_SEPARATOR, Syntax};
use crate::spec::limits::Limits;
use crate::{Chunk, ParseOptions, Parser, Result};

/// The share of a growing list that the allocator keeps behind.
const LIST_WASTE_ONE_IN: usize = 8;
/// What a row that has not been read yet is expected to take in the spool.
const USUAL_ROW_BYTES: usize = 64;

/// A row, or several of one group that follow each other and are joined already.
struct SpooledRow {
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
    place: Place,
    /// Its index among the `origins`.
    origin: u32,
}

/// What the chunks that the rows came in have in common.
struct Origin {
    options: Arc<ParseOptions>,
    spacing: Option<Arc<Spacing>>,
}

/// Why the rows are gathered.
enum Purpose {
    /// Rows with the same key form one record. If `continues`, a row without a key belongs to the row above.
    Group { continues: bool },
    /// A record that lacks these fields changes places with a later one of its key, since the first counts.
    PassStubs(Vec<Field>),
    /// Each variant gets a copy of its parent's row.
    AddParents(Parents),
}

/// The rows of a whole feed, grouped by key. Their bytes are in a spool, so memory use depends only on their
/// number.
pub struct Groups {
    spool: Spool,
    window: ReadWindow,
    rows: Vec<SpooledRow>,
    groups: Vec<Group>,
    origins: Vec<Origin>,
    by_key: HashMap<u128, usize>,
    purpose: Purpose,
    /// The group of the row above, and its key.
    last_group: Option<usize>,
    last_key: String,
    last_hash: u128,
    /// How many runs had been passed over before that row.
    runs: Option<u32>,
    handed_out: usize,
    /// The bytes in the spool, and the length of the longest group.
    spooled: usize,
    longest: usize,
    parser: Parser,
    key: String,
}

impl Groups {
    /// Returns `None` for a feed whose rows can be read one by one.
    pub fn new(dir: &SpoolDir, identity: &Identity, syntax: &Syntax) -> Option<Groups> {
        let purpose = match () {
            () if identity.group_rows => Purpose::Group { continues: identity.continuation_rows },
            () if syntax.has_parents() => Purpose::AddParents(Parents::default()),
            () if identity.stubs_lack.is_empty() => return None,
            () => Purpose::PassStubs(identity.stubs_lack.iter().map(|name| Field::new(name)).collect()),
        };
        Some(Groups {
            spool: Spool::new(dir),
            window: ReadWindow::default(),
            rows: Vec::new(),
            groups: Vec::new(),
            origins: Vec::new(),
            by_key: Default::default(),
            purpose,
            last_group: None,
            last_key: String::new(),
            last_hash: 0,
            runs: None,
            handed_out: 0,
            spooled: 0,
            longest: 0,
            parser: Default::default(),
            key: String::new(),
        })
    }

    /// Whether a group depends on no rows but those with its key, so that a run can have it.
    pub fn may_be_in_runs(&self) -> bool {
        matches!(self.purpose, Purpose::Group { .. })
    }

    /// The memory that the groups hold once `more` rows have been added.
    pub fn memory(&self, more: usize) -> usize {
        let lists = (self.rows.len() + more) * size_of::<SpooledRow>()
            + (self.groups.len() + more) * size_of::<Group>();
        let table = table_memory(self.by_key.len(), self.by_key.len() + more, size_of::<(u128, usize)>());
        let parents = if let Purpose::AddParents(parents) = &self.purpose { parents.memory() } else { 0 };
        lists
            + lists / LIST_WASTE_ONE_IN
            + parents
            + table
            + Spool::memory(self.spooled + more * USUAL_ROW_BYTES)
            + ReadWindow::memory(self.spooled)
            + self.longest
    }

    /// Ends the adding of rows, and frees what only that needs.
    pub fn close(&mut self) {
        self.by_key = HashMap::new();
        let Purpose::AddParents(parents) = &mut self.purpose else { return };
        for (variant, parent) in std::mem::take(parents).pairs() {
            let SpooledRow { offset, length, .. } = self.rows[parent];
            self.rows[variant].next = Some(self.rows.len());
            self.rows.push(SpooledRow { offset, length, next: None });
        }
    }

    pub fn add(&mut self, chunk: &Chunk, limits: &Limits) -> Result<()> {
        self.spooled += chunk.text.len();
        let origin = self.origin_of(chunk);
        let mut counted = (0, chunk.line);
        for (position, range) in chunk.records.iter().enumerate() {
            let raw = &*chunk.raw(position);
            let link = chunk.link(position);
            let runs_before =
                self.runs.filter(|_| link == Link::Follows).unwrap_or_else(|| chunk.runs_before(position));
            let is_after_run = self.runs.replace(runs_before).is_some_and(|runs| runs != runs_before);
            self.last_group.take_if(|_| is_after_run);
            let at_line =
                || format!("line {}", chunk.line + chunk.line_end.count(&chunk.text[..range.start]));
            let index = self.group_of(&chunk.options, raw).map_err(|error| error.at(at_line()))?;
            let continues = matches!(self.purpose, Purpose::Group { continues: true });
            if is_after_run && continues && self.last_group.is_none() {
                return Err(Error::new(Code::Internal, "a row may continue a group that was passed over"));
            }
            let row = self.rows.len();
            let Some(group) = self.groups.get_mut(index) else {
                let line = counted.1 + chunk.line_end.count(&chunk.text[counted.0..range.start]);
                counted = (range.start, line);
                self.rows.push(SpooledRow { offset: self.spool.append(raw)?, length: raw.len(), next: None });
                // The row above may have joined an earlier group than the last.
                let follows_last = self.groups.last().is_some_and(|last| last.last + 1 == row);
                let link = if link == Link::Follows && !follows_last { Link::Start } else { link };
                let group = (self.last_group == Some(index)).then_some(self.last_hash as u64);
                let place =
                    Place { link: if group.is_some() { link } else { Link::Alone }, runs_before, group };
                self.groups.push(Group { first: row, last: row, length: raw.len(), line, place, origin });
                self.note_last(&chunk.options, raw).map_err(|error| error.at(at_line()))?;
                continue;
            };
            if link != Link::Follows || group.last + 1 != row {
                group.place.link = Link::Alone;
            }
            if group.last + 1 == row {
                self.spool.append(&[ROW_SEPARATOR])?;
                self.spool.append(raw)?;
                self.rows[group.last].length += 1 + raw.len();
            } else {
                self.rows.push(SpooledRow { offset: self.spool.append(raw)?, length: raw.len(), next: None });
                self.rows[std::mem::replace(&mut group.last, row)].next = Some(row);
            }
            group.length += 1 + raw.len();
            self.longest = self.longest.max(group.length);
            if group.length > limits.size {
                return Err(limits.group_too_large(&self.last_key).at(at_line()));
            }
        }
        Ok(())
    }

    fn origin_of(&mut self, chunk: &Chunk) -> u32 {
        let is_same = |last: &Origin| {
            Arc::ptr_eq(&last.options, &chunk.options)
                && last.spacing.as_ref().map(|spacing| spacing.fingerprint) == chunk.run_fingerprint()
        };
        if !self.origins.last().is_some_and(is_same) {
            self.origins.push(Origin { options: chunk.options.clone(), spacing: chunk.spacing.clone() });
        }
        self.origins.len() as u32 - 1
    }

    /// The index of the group that a row belongs to. That of a new one is the number of groups.
    #[inline]
    fn group_of(&mut self, options: &ParseOptions, raw: &[u8]) -> Result<usize> {
        let fresh = self.groups.len();
        let Purpose::Group { continues } = self.purpose else { return Ok(fresh) };
        if let Some(above) = self.last_group.filter(|_| options.plainly_has_key(raw, &self.last_key)) {
            return Ok(above);
        }
        let key = match options.unshaped_key(raw, true) {
            Some(key) => key,
            None => {
                self.key.clear();
                self.parser.key(options, raw, &mut self.key)?;
                &self.key
            }
        };
        if key.is_empty() {
            return Ok(self.last_group.filter(|_| continues).unwrap_or(fresh));
        }
        if let Some(above) = self.last_group.filter(|_| key == self.last_key) {
            return Ok(above);
        }
        key.clone_into(&mut self.last_key);
        self.last_hash = XxHash3_128::oneshot(key.as_bytes());
        let index = *self.by_key.entry(self.last_hash).or_insert(fresh);
        Ok(*self.last_group.insert(index))
    }

    /// Notes how the latest row stands to the others, where each row is a record of its own.
    fn note_last(&mut self, options: &ParseOptions, raw: &[u8]) -> Result<()> {
        if matches!(self.purpose, Purpose::Group { .. }) {
            return Ok(());
        }
        self.key.clear();
        let record = self.parser.key(options, raw, &mut self.key)?;
        let tree = &self.parser.tree;
        let last = self.groups.len() - 1;
        match (&mut self.purpose, options.syntax().variants()) {
            (Purpose::AddParents(parents), Some(columns)) => parents.add(last, tree, record, columns),
            (Purpose::PassStubs(fields), _) if !self.key.is_empty() => {
                let key = XxHash3_128::oneshot(self.key.as_bytes());
                if fields.iter().all(|field| field.text(tree, record).is_none()) {
                    self.by_key.entry(key).or_insert(last);
                } else if let Some(stub) = self.by_key.remove(&key) {
                    self.groups.swap(stub, last);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Fills `chunk` with one raw record for each group, in the order of their first rows.
    pub fn next(&mut self, chunk: &mut Chunk, size: usize) -> Result<bool> {
        chunk.clear();
        let waiting = &self.groups[self.handed_out..];
        let Some(origin) = waiting.first().map(|first| first.origin) else { return Ok(false) };
        chunk.options = self.origins[origin as usize].options.clone();
        chunk.spacing = self.origins[origin as usize].spacing.clone();
        for group in waiting.iter().take_while(|group| group.origin == origin) {
            if chunk.text.len() >= size {
                break;
            }
            let start = chunk.text.len();
            let mut next = Some(group.first);
            while let Some(row) = next.map(|index| &self.rows[index]) {
                self.window.read_exact_at(&self.spool, chunk.text.grow(row.length), row.offset)?;
                next = row.next;
                chunk.text.push(if next.is_some() { &[ROW_SEPARATOR] } else { &[] });
            }
            chunk.records.push(start..chunk.text.len());
            chunk.lines.push(group.line);
            chunk.places.push(group.place);
        }
        self.handed_out += chunk.records.len();
        chunk.share = self.handed_out as f64 / self.groups.len().max(1) as f64;
        Ok(true)
    }
}

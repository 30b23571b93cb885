//! Takes a workbook's sheets in their order, and keeps the cells of those that may be chosen.

use std::collections::HashSet;

use feedmill_model::{ChosenSheet, Code, Error};
use feedmill_shape::eq_ignore_case;
use feedmill_spool::{Part, Spool, SpoolDir};

use super::error::too_large;
use super::grid::{Grid, MAX_CELLS};
use super::merges::Merges;
use super::sample::SheetSample;
use super::signs::Signs;
use super::summary::{Content, SheetSummary};
use crate::bytes::choices::Choices;
use crate::error::excerpt;
use crate::formats::csv;
use crate::load::{Load, Watch};
use crate::spec::limits::Limits;
use crate::{ReadSpec, Result};

/// How many spools may be in memory together while a sheet is written.
const SPOOLS_AT_ONCE: u64 = 3;
const MAX_SHEETS: usize = 2000;
/// This many rows show whether a sheet holds a table, and whether it has records of its own.
const SAMPLE_ROWS: u64 = 200;
/// Up to this many cells for each value, a sheet is only sparse, and its empty cells count against no limit.
const CELLS_PER_VALUE: u64 = 16;
/// How many cells may pass between two reports to the watcher.
const REPORT_EVERY: u64 = 1 << 14;
/// The value of `sheet` that names every sheet.
pub const ALL: &str = "*";

/// One sheet as CSV.
pub struct Sheet {
    pub name: String,
    pub part: Part,
}

/// A sheet that has begun.
pub struct Seen {
    pub name: String,
    pub content: Content,
    pub header: String,
    /// Whether it has further records of the kind that the first sheet with records has.
    pub continues_first: bool,
    /// The cells, unless the sheet is sure not to be read.
    pub grid: Option<Grid>,
}

pub struct Sheets<'a> {
    /// The feed's settings, with those of the CSV that the sheets become.
    pub(super) spec: &'a ReadSpec,
    key: &'a [String],
    pub(super) choices: &'a Choices,
    dir: &'a SpoolDir,
    watch: Watch<'a>,
    pub(super) seen: Vec<Seen>,
    /// The first sheet with records.
    first: Option<SheetSummary>,
    grid: Option<Grid>,
    sample: SheetSample,
    merges: Merges,
    pub(super) signs: Signs,
    /// Whether only the start of the current sheet is needed.
    is_sampling: bool,
    cells: u64,
    /// The text of the finished sheets, and the memory of those that are kept.
    bytes: u64,
    kept_memory: u64,
    /// The memory that the workbook's parser holds, and how much it has unpacked.
    parser_load: (u64, u64),
}

impl<'a> Sheets<'a> {
    pub fn new(
        spec: &'a ReadSpec,
        key: &'a [String],
        choices: &'a Choices,
        dir: &'a SpoolDir,
        watch: Watch<'a>,
    ) -> Sheets<'a> {
        Sheets {
            spec,
            key,
            choices,
            dir,
            watch,
            seen: Vec::new(),
            first: None,
            grid: None,
            sample: Default::default(),
            merges: Merges::default(),
            signs: Signs::default(),
            is_sampling: false,
            cells: 0,
            bytes: 0,
            kept_memory: 0,
            parser_load: (0, 0),
        }
    }

    pub fn limits(&self) -> Limits {
        self.spec.limits
    }

    pub fn max_bytes(&self) -> u64 {
        self.spec.max_decoded_size
    }

    /// The most memory that a workbook's parser may need.
    pub fn max_memory(&self) -> u64 {
        (self.spec.max_decoded_size / 8).max(16 << 20)
    }

    /// Tells the watcher what the parser is about to hold and has unpacked, unless that is over the limit.
    pub fn charge(&mut self, memory: u64, unpacked: u64) -> Result<()> {
        if memory > self.max_memory() {
            return Err(too_large(
                "the workbook's strings, styles and cells need more memory than",
                self.max_memory(),
            ));
        }
        self.parser_load = (memory, unpacked);
        self.report(0)
    }

    /// `more` is how much text is about to be added.
    fn report(&self, more: u64) -> Result<()> {
        let bytes = self.bytes + self.grid.as_ref().map_or(0, Grid::written);
        if bytes.saturating_add(more) > self.max_bytes() {
            return Err(too_large("the text of the workbook's cells is larger than", self.max_bytes()));
        }
        let gaps = self.grid.as_ref().map_or(0, Grid::gap_memory);
        let memory = self.parser_load.0
            + self.kept_memory
            + gaps
            + SPOOLS_AT_ONCE * Spool::memory(bytes as usize) as u64;
        (self.watch)(Load { memory, memory_to_come: 0, text_bytes: bytes.max(self.parser_load.1) })
    }

    pub(super) fn set_names(&self) -> &'a [String] {
        self.spec.sheet.as_ref().map_or(&[], |names| &names.0)
    }

    /// The sheet that an earlier scan read, unless the settings name one.
    pub(super) fn stored(&self) -> Option<&'a ChosenSheet> {
        self.choices.stored()?.sheet.as_ref().filter(|_| self.spec.sheet.is_none())
    }

    /// Whether the settings or the stored choice name this sheet.
    pub(super) fn is_named(&self, sheet: &str) -> bool {
        let stored = self.stored().map(|stored| &stored.name);
        self.set_names().iter().chain(stored).any(|name| is_same_name(name, sheet))
    }

    /// Whether this sheet is read by default, whatever sheets follow it.
    pub(super) fn settles_choice(&self, seen: &Seen) -> bool {
        let has_records = seen.content == Content::Records;
        match self.stored() {
            // A name such as `Sheet1` may pass to a new cover. An empty sheet may still be being written.
            Some(stored) => {
                let is_same = has_records || seen.header == stored.header || seen.content == Content::Nothing;
                is_same && self.is_named(&seen.name)
            }
            None => has_records,
        }
    }

    pub(super) fn takes_all(&self) -> bool {
        self.set_names().iter().any(|name| name == ALL)
    }

    /// Starts the next sheet, and returns whether its cells are wanted.
    pub fn begin(&mut self, name: &str, is_visible: bool) -> Result<bool> {
        self.end()?;
        if self.seen.len() == MAX_SHEETS {
            let error = Error::new(Code::TooLarge, format!("the workbook has more than {MAX_SHEETS} sheets"));
            return Err(error.hint("ask the publisher for CSV"));
        }
        let is_default = self.spec.sheet.is_none();
        let is_wanted = self.is_named(name) || is_visible && (is_default || self.takes_all());
        self.is_sampling = is_default && self.seen.iter().any(|seen| self.settles_choice(seen));
        self.seen.push(Seen {
            name: feedmill_model::clip(name, 200),
            content: Content::Nothing,
            header: String::new(),
            continues_first: false,
            grid: None,
        });
        self.sample = SheetSample::new(self.spec.skip_rows);
        self.grid = is_wanted.then(|| Grid::new(self.dir, self.limits()));
        Ok(is_wanted)
    }

    /// Drops the current sheet, which turns out to be hidden, unless it is named.
    pub fn hide(&mut self) {
        let is_named = self.seen.last().is_some_and(|seen| self.is_named(&seen.name));
        self.grid.take_if(|_| !is_named);
    }

    /// Whether further cells of the current sheet are wanted.
    #[inline]
    pub fn wants_more(&self) -> bool {
        self.grid.as_ref().is_some_and(|grid| !self.is_sampling || grid.full_rows < SAMPLE_ROWS)
    }

    /// Adds a cell to the current sheet. Rows and columns count from 0.
    #[inline]
    pub fn put(&mut self, row: u64, column: u64, text: &str) -> Result<()> {
        self.cells += 1 + text.len() as u64 / 256;
        if self.cells >= REPORT_EVERY {
            self.cells = 0;
            self.report(0)?;
        }
        let is_wanted = self.wants_more() && !text.trim_ascii().is_empty();
        if let Some(grid) = self.grid.as_mut().filter(|_| is_wanted) {
            if !self.merges.is_empty() {
                let before = grid.written();
                let put = |row, column, text: &str| put_value(grid, &mut self.sample, row, column, text);
                self.merges.advance(row, column, text, put)?;
                self.cells += (grid.written() - before) / 256;
            }
            put_value(grid, &mut self.sample, row, column, text)?;
        }
        Ok(())
    }

    /// Notes that the cell which is yet to be added at this place reaches down to `last_row`.
    pub fn merge(&mut self, row: u64, column: u64, last_row: u64) {
        self.merges.announce(row, column, last_row);
    }

    /// The same for a format that names its merges cell by cell. Those of empty cells are not kept.
    pub fn put_merged(&mut self, row: u64, column: u64, rows_below: u64, text: &str) -> Result<()> {
        if rows_below > 0 && self.wants_more() && !text.trim_ascii().is_empty() {
            self.merge(row, column, row + rows_below);
        }
        self.put(row, column, text)
    }

    /// Fails at once if repeating cells up to this place, with this much text in all, would pass a limit.
    pub fn check_repeat(&self, row: u64, column: u64, bytes: u64) -> Result<()> {
        let grid = self.grid.as_ref().filter(|_| !self.is_sampling);
        grid.map_or(Ok(()), |grid| grid.check_place(row, column).and_then(|()| self.report(bytes)))
    }

    pub(super) fn end(&mut self) -> Result<()> {
        self.report(0)?;
        let merges = std::mem::take(&mut self.merges);
        let Some(mut grid) = self.grid.take() else { return Ok(()) };
        merges.end_row(|row, column, text| put_value(&mut grid, &mut self.sample, row, column, text))?;
        let rows = grid.full_rows + 1;
        grid.close()?;
        let summary = self.summarize(grid.width(), rows)?;
        self.bytes += grid.written();
        let last = self.seen.len() - 1;
        let seen = &mut self.seen[last];
        seen.content = summary.content;
        seen.header = summary.header();
        seen.continues_first = self.first.as_ref().is_some_and(|first| summary.continues(first));
        if self.first.is_none() && summary.content == Content::Records {
            self.first = Some(summary);
        }
        if !self.is_sampling {
            self.kept_memory += Spool::memory(grid.written() as usize) as u64 + grid.gap_memory();
            self.seen[last].grid = Some(grid);
        }
        Ok(())
    }

    fn summarize(&mut self, width: u64, rows: u64) -> Result<SheetSummary> {
        let cells = std::mem::take(&mut self.sample);
        let (sample, is_whole) = cells.to_csv(width, Grid::new(self.dir, self.limits()))?;
        let found = csv::detect::detect(&sample, is_whole, self.spec, self.key, &mut Vec::new())?;
        let Some(columns) = found.map(|found| found.table.columns) else {
            let content = if sample.is_empty() { Content::Nothing } else { Content::Notes };
            return Ok(SheetSummary::new(content, &[], HashSet::new()));
        };
        let is_key = |column: &String| crate::vocabulary::names_key(self.key, column);
        let names = columns.iter().filter(|column| !column.starts_with("column_")).count();
        // A cover often has labels with their values beside them, such as `Reference` and `PL-2026`.
        let is_label = self.key.is_empty()
            && names == 2
            && columns
                .iter()
                .any(|it| !is_key(it) && !it.starts_with("column_") && it.contains(char::is_numeric));
        let content = match () {
            () if columns.iter().any(is_key) && !is_label => Content::Records,
            () if rows > 1 && columns.len() > 2 && names != 1 && names != 2 => Content::Table,
            () => Content::Notes,
        };
        let keys = columns.iter().find(|column| is_key(column)).map(|column| cells.values_below(column));
        Ok(SheetSummary::new(content, &columns, keys.unwrap_or_default()))
    }

    /// Makes CSV of the sheets that are read. Their empty cells cost something too, so they have one limit together.
    pub(super) fn write_out(&mut self, chosen: Vec<(String, Grid)>) -> Result<Vec<Sheet>> {
        let mut far_cells = 0;
        let mut far_columns = 0;
        for (name, grid) in &chosen {
            far_cells += grid.span().saturating_sub(CELLS_PER_VALUE * grid.values);
            far_columns += grid.width().saturating_sub(grid.values);
            if far_cells > MAX_CELLS {
                return Err(too_empty(name, MAX_CELLS, "cells"));
            } else if far_columns > self.limits().fields as u64 {
                return Err(too_empty(name, self.limits().fields as u64, "columns"));
            }
        }
        let mut sheets = Vec::new();
        for (name, grid) in chosen {
            let written = grid.written();
            self.report(grid.bytes() - written)?;
            let part = grid.into_csv()?;
            self.bytes += part.bytes - written;
            self.kept_memory +=
                Spool::memory(part.bytes as usize).saturating_sub(Spool::memory(written as usize)) as u64;
            sheets.push(Sheet { name, part });
        }
        self.report(0).map(|()| sheets)
    }
}

#[inline]
fn put_value(grid: &mut Grid, sample: &mut SheetSample, row: u64, column: u64, text: &str) -> Result<()> {
    grid.put(row, column, text)?;
    sample.put(row, column, text);
    Ok(())
}

pub fn is_same_name(a: &str, b: &str) -> bool {
    eq_ignore_case(a.trim(), b.trim())
}

fn too_empty(sheet: &str, limit: u64, what: &str) -> Error {
    Error::new(Code::TooLarge, format!("the sheets that are read have over {limit} empty {what} in all"))
        .at(format!("{:?}", excerpt(sheet)))
        .hint("delete any stray values far from the tables, or name fewer sheets in `sheet`")
}

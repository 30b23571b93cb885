//! Writes one sheet's cells as CSV. Long runs of empty cells and rows are filled in only once the sheet is read.

use feedmill_model::{Code, Error};
use feedmill_spool::{Part, Spool, SpoolDir};

use super::error::damaged;
use crate::Result;
use crate::spec::limits::Limits;

/// The most cells in the rectangle from A1 to a sheet's last value.
pub const MAX_CELLS: u64 = 100_000_000;
const BUFFER_BYTES: usize = 256 << 10;

/// From this length on, a run of commas or line ends is noted instead of written.
const MIN_GAP: u64 = 256;

/// A run of one byte that is missing at an offset of the spool.
struct Gap {
    offset: u64,
    length: u32,
    byte: u8,
}

/// A line of the CSV is a row of the sheet, because a line break inside a cell is written as a CR.
pub struct Grid {
    dir: SpoolDir,
    limits: Limits,
    spool: Spool,
    buffer: Vec<u8>,
    spooled: u64,
    gaps: Vec<Gap>,
    gap_bytes: u64,
    row: u64,
    /// Where the current row starts, and how many cells it has so far.
    row_start: u64,
    cells: u64,
    /// The offset of each row that is wider than all before it, and its width. Later rows are padded to that.
    widths: Vec<(u64, u64)>,
    /// How many rows with a value have been finished.
    pub full_rows: u64,
    /// How many cells have a value.
    pub values: u64,
}

impl Grid {
    pub fn new(dir: &SpoolDir, limits: Limits) -> Grid {
        Grid {
            dir: dir.clone(),
            limits,
            spool: Spool::new(dir),
            buffer: Vec::new(),
            spooled: 0,
            gaps: Vec::new(),
            gap_bytes: 0,
            row: 0,
            row_start: 0,
            cells: 0,
            widths: Vec::new(),
            full_rows: 0,
            values: 0,
        }
    }

    /// The length of the text so far, with its gaps.
    pub fn bytes(&self) -> u64 {
        self.written() + self.gap_bytes
    }

    /// The same without the gaps.
    pub fn written(&self) -> u64 {
        self.spooled + self.buffer.len() as u64
    }

    /// The memory of the list of gaps.
    pub fn gap_memory(&self) -> u64 {
        size_of_val(&self.gaps[..]) as u64
    }

    pub fn width(&self) -> u64 {
        self.widths.last().map_or(0, |(_, width)| *width)
    }

    /// How many cells there are from A1 to the last value, once the grid is closed.
    pub fn span(&self) -> u64 {
        self.row * self.width()
    }

    /// Pads the rows from the current one on to at least this width.
    pub fn widen(&mut self, width: u64) {
        if width > self.width() {
            self.widths.push((self.row_start, width));
        }
    }

    /// Fails if a value at this place would make the sheet too large.
    pub fn check_place(&self, row: u64, column: u64) -> Result<()> {
        let rows = row.saturating_add(1);
        let columns = self.width().max(self.cells).max(column.saturating_add(1));
        if columns > self.limits.fields as u64 {
            return Err(self.limits.too_wide());
        }
        if rows.saturating_mul(columns) <= MAX_CELLS {
            return Ok(());
        }
        let message =
            format!("a sheet has {rows} rows of {columns} columns, which is over {MAX_CELLS} cells");
        Err(Error::new(Code::TooLarge, message)
            .hint("delete any stray value far from the table, or publish CSV"))
    }

    /// Adds a value. Values must come row by row, from left to right.
    #[inline]
    pub fn put(&mut self, row: u64, column: u64, text: &str) -> Result<()> {
        if row != self.row || column >= self.width() {
            self.check_place(row, column)?;
        }
        if row != self.row {
            self.end_row(row.checked_sub(self.row).ok_or_else(|| damaged("its rows are out of order"))?)?;
        }
        let gap = column.checked_sub(self.cells).ok_or_else(|| damaged("its cells are out of order"))?;
        self.repeat(b',', gap + u64::from(self.cells > 0));
        self.values += 1;
        self.cells = column + 1;
        // A fold has no early exit, so it is vectorised.
        if text.bytes().fold(false, |found, byte| found | matches!(byte, b',' | b'"' | b'\n' | b'\r')) {
            self.put_quoted(text);
        } else {
            self.buffer.extend_from_slice(text.as_bytes());
        }
        match self.bytes() - self.row_start > self.limits.size as u64 {
            true => Err(self.limits.too_large().at(format!("line {}", row + 1))),
            false => Ok(()),
        }
    }

    /// `length` is at most `MAX_CELLS`.
    #[inline]
    fn repeat(&mut self, byte: u8, length: u64) {
        if length < MIN_GAP {
            return self.buffer.extend(std::iter::repeat_n(byte, length as usize));
        }
        self.gaps.push(Gap { offset: self.written(), length: length as u32, byte });
        self.gap_bytes += length;
    }

    fn put_quoted(&mut self, text: &str) {
        let text = text.as_bytes();
        let mut at = 0;
        self.buffer.push(b'"');
        for special in memchr::memchr2_iter(b'"', b'\n', text) {
            self.buffer.extend_from_slice(&text[at..special]);
            self.buffer.extend_from_slice(match text[special] {
                b'"' => b"\"\"",
                _ if text[..special].ends_with(b"\r") => b"",
                _ => b"\r",
            });
            at = special + 1;
        }
        self.buffer.extend_from_slice(&text[at..]);
        self.buffer.push(b'"');
    }

    /// Ends the current row, and moves down by `rows`.
    fn end_row(&mut self, rows: u64) -> Result<()> {
        self.widen(self.cells);
        if self.cells > 0 {
            self.repeat(b',', self.width() - self.cells);
            self.full_rows += 1;
        }
        self.repeat(b'\n', rows);
        if self.buffer.len() >= BUFFER_BYTES {
            self.flush()?;
        }
        self.row_start = self.bytes();
        self.row += rows;
        self.cells = 0;
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.spooled = self.spool.append(&self.buffer)? + self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    /// Ends the last row.
    pub fn close(&mut self) -> Result<()> {
        self.end_row(u64::from(self.cells > 0))?;
        self.flush()?;
        self.buffer = Vec::new();
        Ok(())
    }

    /// Copies the text to a new spool, with the bytes of its gaps.
    fn fill_gaps(&mut self) -> Result<()> {
        let sparse = std::mem::replace(&mut self.spool, Spool::new(&self.dir));
        let end = Gap { offset: self.spooled, length: 0, byte: 0 };
        let mut at = 0;
        for gap in std::mem::take(&mut self.gaps).into_iter().chain([end]) {
            let mut missing = gap.length as usize;
            while at < gap.offset || missing > 0 {
                let start = self.buffer.len();
                if at < gap.offset {
                    let length = (gap.offset - at).min(BUFFER_BYTES as u64);
                    self.buffer.resize(start + length as usize, 0);
                    sparse.read_exact_at(&mut self.buffer[start..], at)?;
                    at += length;
                } else {
                    let length = missing.min(BUFFER_BYTES);
                    self.buffer.resize(start + length, gap.byte);
                    missing -= length;
                }
                if self.buffer.len() >= BUFFER_BYTES {
                    self.flush()?;
                }
            }
        }
        self.flush()
    }

    /// Returns the CSV of a closed grid, in which every row with a value is as wide as the widest.
    pub fn into_csv(mut self) -> Result<Part> {
        if !self.gaps.is_empty() {
            self.fill_gaps()?;
        }
        if self.widths.len() < 2 {
            return self.spool.into_part();
        }
        let mut padded = Spool::new(&self.dir);
        let mut block = Vec::new();
        let mut is_blank = true;
        let ends = self.widths.iter().skip(1).map(|(start, _)| *start).chain([self.spooled]);
        let mut at = 0;
        for (&(_, width), end) in self.widths.iter().zip(ends) {
            let padding = (self.width() - width) as usize;
            while at < end {
                block.resize((BUFFER_BYTES / (padding + 1)).max(1).min((end - at) as usize), 0);
                self.spool.read_exact_at(&mut block, at)?;
                at += block.len() as u64;
                self.buffer.clear();
                for piece in block.split_inclusive(|byte| *byte == b'\n') {
                    let text = piece.strip_suffix(b"\n");
                    self.buffer.extend_from_slice(text.unwrap_or(piece));
                    if let Some(text) = text {
                        let commas = if is_blank && text.is_empty() { 0 } else { padding };
                        self.buffer.extend(std::iter::repeat_n(b',', commas).chain([b'\n']));
                    }
                    is_blank = text.is_some();
                }
                padded.append(&self.buffer)?;
            }
        }
        padded.into_part()
    }
}

//! Writes one sheet's cells as CSV.

use feedmill_model::{Code, Error};
use feedmill_spool::{Part, Spool, SpoolDir};

use super::error::damaged;
use crate::Result;
use crate::limits::Limits;

/// The most cells in the rectangle from A1 to a sheet's last value.
pub const MAX_CELLS: u64 = 100_000_000;
const BUFFER_BYTES: usize = 256 << 10;

/// A line of the CSV is a row of the sheet, because a line break inside a cell is written as a CR.
pub struct Grid {
    dir: SpoolDir,
    limits: Limits,
    spool: Spool,
    buffer: Vec<u8>,
    spooled: u64,
    row: u64,
    /// Where the current row starts, and how many cells it has so far.
    row_start: u64,
    cells: u64,
    /// The offset of each row that is wider than all before it, and its width. Later rows are padded to that.
    widths: Vec<(u64, u64)>,
    /// How many rows with a value have been finished.
    pub full_rows: u64,
}

impl Grid {
    pub fn new(dir: &SpoolDir, limits: Limits) -> Grid {
        let (buffer, widths) = (Vec::new(), Vec::new());
        let (dir, spool) = (dir.clone(), Spool::new(dir));
        Grid { dir, limits, spool, buffer, spooled: 0, row: 0, row_start: 0, cells: 0, widths, full_rows: 0 }
    }

    pub fn bytes(&self) -> u64 {
        self.spooled + self.buffer.len() as u64
    }

    fn width(&self) -> u64 {
        self.widths.last().map_or(0, |(_, width)| *width)
    }

    /// Fails if a value at this place would make the sheet too large.
    pub fn check_place(&self, row: u64, column: u64) -> Result<()> {
        let (rows, columns) =
            (row.saturating_add(1), self.width().max(self.cells).max(column.saturating_add(1)));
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
        self.buffer.extend(std::iter::repeat_n(b',', gap as usize + usize::from(self.cells > 0)));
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

    fn put_quoted(&mut self, text: &str) {
        let (text, mut at) = (text.as_bytes(), 0);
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
        if self.cells > self.width() {
            self.widths.push((self.row_start, self.cells));
        }
        if self.cells > 0 {
            self.buffer.extend(std::iter::repeat_n(b',', (self.width() - self.cells) as usize));
            self.full_rows += 1;
        }
        for _ in 0..rows {
            self.buffer.push(b'\n');
            if self.buffer.len() >= BUFFER_BYTES {
                self.flush()?;
            }
        }
        (self.row, self.row_start, self.cells) = (self.row + rows, self.bytes(), 0);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.spooled = self.spool.append(&self.buffer)? + self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    /// Returns the CSV, in which every row with a value is as wide as the widest.
    pub fn finish(mut self) -> Result<Part> {
        self.end_row(u64::from(self.cells > 0))?;
        self.flush()?;
        if self.widths.len() < 2 {
            return self.spool.into_part();
        }
        let (mut padded, mut block, mut is_blank) = (Spool::new(&self.dir), Vec::new(), true);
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

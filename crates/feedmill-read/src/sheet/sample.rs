//! The first rows of a sheet, by which its content is judged. Far cells are moved closer, so that judging it costs
//! what its values cost.

use std::collections::HashSet;
use std::ops::Range;

use feedmill_shape::fold;

use super::grid::Grid;
use crate::Result;

/// More rows than the search for a header looks at.
const MAX_ROWS: u64 = 512;
const MAX_BYTES: u64 = 1 << 20;
/// How many more empty columns than filled ones stay. With so many, each row is still under half full.
const SPARE_COLUMNS: u64 = 64;
/// The rows that the search for a header may skip by their number, unless `skip_rows` is set.
const NUMBERED_ROWS: u64 = 2;

struct Cell {
    row: u32,
    column: u32,
    text: Range<u32>,
}

#[derive(Default)]
pub struct SheetSample {
    cells: Vec<Cell>,
    text: String,
    /// The rows above this one keep their numbers.
    numbered_rows: u64,
    /// How many rows from there on have a value.
    rows: u64,
    is_cut: bool,
}

impl SheetSample {
    pub fn new(skip_rows: Option<u64>) -> SheetSample {
        SheetSample { numbered_rows: skip_rows.unwrap_or(0).max(NUMBERED_ROWS), ..SheetSample::default() }
    }

    /// Adds a value that the sheet's grid has accepted, so its place fits in 32 bits.
    #[inline]
    pub fn put(&mut self, row: u64, column: u64, text: &str) {
        if self.is_cut {
            return;
        }
        let is_new_row = self.cells.last().is_none_or(|last| u64::from(last.row) != row);
        self.rows += u64::from(is_new_row && row >= self.numbered_rows);
        self.is_cut = self.rows > MAX_ROWS || (self.text.len() + self.cells.len()) as u64 > MAX_BYTES;
        if !self.is_cut {
            let start = self.text.len() as u32;
            self.text.push_str(text);
            let text = start..self.text.len() as u32;
            self.cells.push(Cell { row: row as u32, column: column as u32, text });
        }
    }

    /// The values below the first cell that has this name.
    pub fn values_below(&self, name: &str) -> HashSet<String> {
        let name = fold(name);
        let mut cells = self.cells.iter().skip_while(|cell| fold(self.text_of(cell)) != name);
        let Some(header) = cells.next() else { return HashSet::new() };
        let below = cells.filter(|cell| cell.column == header.column);
        below.map(|cell| self.text_of(cell).trim().to_owned()).collect()
    }

    fn text_of(&self, cell: &Cell) -> &str {
        &self.text[cell.text.start as usize..cell.text.end as usize]
    }

    /// Writes the sample of a sheet of this `width` to an empty grid. Returns its CSV, and whether that is all of the sheet.
    pub fn to_csv(&self, width: u64, mut grid: Grid) -> Result<(Vec<u8>, bool)> {
        let filled = self.cells.iter().map(|cell| u64::from(cell.column));
        let mut columns: Vec<_> = filled.chain(width.checked_sub(1)).collect();
        columns.sort_unstable();
        columns.dedup();
        let max_empty = columns.len() as u64 + SPARE_COLUMNS;
        let moved = |column: u64| column.min(columns.partition_point(|it| *it < column) as u64 + max_empty);
        grid.widen(columns.last().map_or(0, |last| moved(*last) + 1));
        let mut next_row = 0;
        for cells in self.cells.chunk_by(|a, b| a.row == b.row) {
            if grid.bytes() > MAX_BYTES {
                break;
            }
            let row = u64::from(cells[0].row).min(next_row.max(self.numbered_rows));
            for cell in cells {
                grid.put(row, moved(cell.column.into()), self.text_of(cell))?;
            }
            next_row = row + 1;
        }
        grid.close()?;
        let part = grid.into_csv()?;
        let mut csv = vec![0; part.bytes.min(MAX_BYTES) as usize];
        part.data.read_exact_at(&mut csv, 0)?;
        Ok((csv, !self.is_cut && part.bytes <= MAX_BYTES))
    }
}

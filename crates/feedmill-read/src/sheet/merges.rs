//! Cells that are merged downwards. Their value belongs to each row that they span, as it does for a reader.

use std::collections::{BTreeMap, HashMap};

use crate::Result;

#[derive(Default)]
pub struct Merges {
    /// The last row of each merge whose value is still to come, by its first row and column.
    announced: HashMap<(u64, u64), u64>,
    /// The last row and the value of each merge that has begun, by its column.
    open: BTreeMap<u64, (u64, String)>,
    /// The row of the latest value, and the column after it.
    row: u64,
    column: u64,
}

impl Merges {
    pub fn announce(&mut self, row: u64, column: u64, last_row: u64) {
        if last_row > row {
            self.announced.insert((row, column), last_row);
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.announced.is_empty() && self.open.is_empty()
    }

    /// Takes the next value, and passes the merged cells before it to `put`. A row without values stays blank.
    pub fn advance(
        &mut self,
        row: u64,
        column: u64,
        text: &str,
        mut put: impl FnMut(u64, u64, &str) -> Result<()>,
    ) -> Result<()> {
        if row != self.row {
            self.end_row(&mut put)?;
            self.open.retain(|_, (last_row, _)| *last_row >= row);
            self.row = row;
            self.column = 0;
        }
        for (merged, (_, value)) in self.open.range(self.column.min(column)..column) {
            put(row, *merged, value)?;
        }
        self.column = column + 1;
        if let Some(last_row) = self.announced.remove(&(row, column)) {
            self.open.insert(column, (last_row, text.to_owned()));
        }
        Ok(())
    }

    /// Passes the merged cells to the right of the latest value to `put`.
    pub fn end_row(&self, mut put: impl FnMut(u64, u64, &str) -> Result<()>) -> Result<()> {
        self.open.range(self.column..).try_for_each(|(column, (_, value))| put(self.row, *column, value))
    }
}

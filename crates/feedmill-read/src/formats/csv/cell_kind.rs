//! Tells the rows of a header from those of data, by what the columns below them hold.

use feedmill_shape::fold;
use feedmill_shape::words::{LIKELY, Name, Role};

use crate::vocabulary::is_id_name;

/// What a row that describes the columns says of an id.
const ID_NOTES: [&str; 12] = [
    "text",
    "string",
    "int",
    "integer",
    "number",
    "numeric",
    "varchar",
    "required",
    "mandatory",
    "optional",
    "unit",
    "units",
];

#[derive(Clone, Copy, PartialEq)]
enum CellKind {
    Empty,
    Number,
    /// One word with a digit, such as an id.
    Code,
    Link,
    Word,
    Words,
}

impl CellKind {
    fn of(cell: &str) -> CellKind {
        let has_digit = cell.contains(|c: char| c.is_ascii_digit());
        match () {
            () if !cell.contains(char::is_alphanumeric) => CellKind::Empty,
            () if cell.starts_with("http://") || cell.starts_with("https://") => CellKind::Link,
            () if has_digit && !cell.contains(char::is_alphabetic) => CellKind::Number,
            () if cell.contains(char::is_whitespace) => CellKind::Words,
            () if has_digit => CellKind::Code,
            () => CellKind::Word,
        }
    }

    fn is_text(self) -> bool {
        matches!(self, CellKind::Word | CellKind::Words)
    }
}

/// The kind that nearly all values of each column have, if they have one.
pub struct ColumnKinds(Vec<Option<CellKind>>);

impl ColumnKinds {
    pub fn new(rows: &[Vec<String>]) -> ColumnKinds {
        let column = |index: usize| {
            let cells = rows.iter().filter_map(|row| row.get(index)).map(|cell| CellKind::of(cell));
            let kinds: Vec<_> = cells.filter(|kind| *kind != CellKind::Empty).collect();
            let fills =
                |all: &[CellKind]| kinds.iter().filter(|it| all.contains(it)).count() * 3 > kinds.len() * 2;
            let sets: [&[CellKind]; 4] = [
                &[CellKind::Number],
                &[CellKind::Code, CellKind::Number],
                &[CellKind::Link],
                &[CellKind::Word, CellKind::Code, CellKind::Number],
            ];
            sets.into_iter().find(|set| fills(set)).map(|set| set[0])
        };
        ColumnKinds((0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(column).collect())
    }

    /// The row's cells in the columns of numbers, codes and links, each after its column's kind.
    fn typed<'a>(&self, row: &'a [String]) -> impl Iterator<Item = (CellKind, CellKind, &'a str)> {
        let cells = self
            .0
            .iter()
            .zip(row)
            .filter_map(|(kind, cell)| Some(((*kind)?, CellKind::of(cell), cell.as_str())));
        cells.filter(|(column, own, _)| !column.is_text() && *own != CellKind::Empty)
    }

    /// Whether the row has words wherever the data has numbers, codes or links.
    pub fn is_labels(&self, row: &[String]) -> bool {
        // A unit such as `m2` looks like a code, and a note such as `max. 50` has a number in it.
        let is_label = |(column, own, _): (CellKind, CellKind, &str)| {
            own.is_text() || own == CellKind::Code && column != own
        };
        self.typed(row).next().is_some() && self.typed(row).all(is_label)
    }

    /// Whether the row is of a kind with those below it, and names no field.
    pub fn is_data(&self, row: &[String]) -> bool {
        let years: Vec<_> = self.typed(row).filter_map(|(.., cell)| cell.parse::<u32>().ok()).collect();
        // Years, sizes and the steps of a discount name columns too.
        let is_series = years.len() == self.typed(row).count() && (years.len() < 2 || years.is_sorted());
        let fits = |(column, own, _): (CellKind, CellKind, &str)| {
            own == column || own == CellKind::Number && column == CellKind::Code
        };
        !is_series && self.typed(row).all(fits) && !row.iter().any(|cell| names_a_field(cell))
    }

    /// Whether a row's cell in the id's column shows that the row is no record.
    pub fn rules_out_id(&self, column: usize, cell: &str) -> bool {
        match CellKind::of(cell) {
            CellKind::Words => self.0.get(column).is_some_and(Option::is_some),
            _ => may_be_note(cell),
        }
    }
}

/// A quick test that the id's cell passes in every further row of a header, and in nearly no record.
pub fn may_be_note(cell: &str) -> bool {
    match CellKind::of(cell) {
        CellKind::Empty | CellKind::Words => true,
        CellKind::Word => is_id_name(cell) || ID_NOTES.contains(&&*fold(cell)),
        _ => false,
    }
}

fn names_a_field(cell: &str) -> bool {
    let name = CellKind::of(cell).is_text().then(|| Name::new(cell));
    name.is_some_and(|name| {
        [Role::Id, Role::Title, Role::Price].iter().any(|role| name.score(*role) > Some(LIKELY + 20))
    })
}

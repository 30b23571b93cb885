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
enum Kind {
    Empty,
    Number,
    /// One word with a digit, such as an id.
    Code,
    Link,
    Word,
    Words,
}

impl Kind {
    fn of(cell: &str) -> Kind {
        let has_digit = cell.contains(|c: char| c.is_ascii_digit());
        match () {
            () if !cell.contains(char::is_alphanumeric) => Kind::Empty,
            () if cell.starts_with("http://") || cell.starts_with("https://") => Kind::Link,
            () if has_digit && !cell.contains(char::is_alphabetic) => Kind::Number,
            () if cell.contains(char::is_whitespace) => Kind::Words,
            () if has_digit => Kind::Code,
            () => Kind::Word,
        }
    }

    fn is_text(self) -> bool {
        matches!(self, Kind::Word | Kind::Words)
    }
}

/// The kind that nearly all values of each column have, if they have one.
pub struct ColumnKinds(Vec<Option<Kind>>);

impl ColumnKinds {
    pub fn new(rows: &[Vec<String>]) -> ColumnKinds {
        let column = |index: usize| {
            let cells = rows.iter().filter_map(|row| row.get(index)).map(|cell| Kind::of(cell));
            let kinds: Vec<_> = cells.filter(|kind| *kind != Kind::Empty).collect();
            let fills =
                |all: &[Kind]| kinds.iter().filter(|it| all.contains(it)).count() * 3 > kinds.len() * 2;
            let sets: [&[Kind]; 4] = [
                &[Kind::Number],
                &[Kind::Code, Kind::Number],
                &[Kind::Link],
                &[Kind::Word, Kind::Code, Kind::Number],
            ];
            sets.into_iter().find(|set| fills(set)).map(|set| set[0])
        };
        ColumnKinds((0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(column).collect())
    }

    /// The row's cells in the columns of numbers, codes and links, each after its column's kind.
    fn typed<'a>(&self, row: &'a [String]) -> impl Iterator<Item = (Kind, Kind, &'a str)> {
        let cells =
            self.0.iter().zip(row).filter_map(|(kind, cell)| Some(((*kind)?, Kind::of(cell), cell.as_str())));
        cells.filter(|(column, own, _)| !column.is_text() && *own != Kind::Empty)
    }

    /// Whether the row has words wherever the data has numbers, codes or links.
    pub fn is_labels(&self, row: &[String]) -> bool {
        // A unit such as `m2` looks like a code, and a note such as `max. 50` has a number in it.
        let is_label =
            |(column, own, _): (Kind, Kind, &str)| own.is_text() || own == Kind::Code && column != own;
        self.typed(row).next().is_some() && self.typed(row).all(is_label)
    }

    /// Whether the row is of a kind with those below it, and names no field.
    pub fn is_data(&self, row: &[String]) -> bool {
        let years: Vec<_> = self.typed(row).filter_map(|(.., cell)| cell.parse::<u32>().ok()).collect();
        // Years, sizes and the steps of a discount name columns too.
        let is_series = years.len() == self.typed(row).count() && (years.len() < 2 || years.is_sorted());
        let fits = |(column, own, _): (Kind, Kind, &str)| {
            own == column || own == Kind::Number && column == Kind::Code
        };
        !is_series && self.typed(row).all(fits) && !row.iter().any(|cell| names_a_field(cell))
    }

    /// Whether a row's cell in the id's column shows that the row is no record.
    pub fn rules_out_id(&self, column: usize, cell: &str) -> bool {
        match Kind::of(cell) {
            Kind::Words => self.0.get(column).is_some_and(Option::is_some),
            _ => may_be_note(cell),
        }
    }
}

/// A quick test that the id's cell passes in every further row of a header, and in nearly no record.
pub fn may_be_note(cell: &str) -> bool {
    match Kind::of(cell) {
        Kind::Empty | Kind::Words => true,
        Kind::Word => is_id_name(cell) || ID_NOTES.contains(&&*fold(cell)),
        _ => false,
    }
}

fn names_a_field(cell: &str) -> bool {
    let name = Kind::of(cell).is_text().then(|| Name::new(cell));
    name.is_some_and(|name| {
        [Role::Id, Role::Title, Role::Price].iter().any(|role| name.score(*role) > Some(LIKELY + 20))
    })
}

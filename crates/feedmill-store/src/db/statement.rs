//! Statements, each of which is declared once with [`sql!`] and rendered once for each dialect.
//!
//! In a statement's text, `?` is a parameter. `{rows no:int id:text data:blob}` is a table `v` with those columns,
//! which holds a batch. The other placeholders are listed in [`FRAGMENTS`]. Values are always bound, and never written
//! into the text.
//!
//! A test checks the plan of every statement. One that has to read a whole table says `/* whole */`.

use std::fmt::Write;
use std::sync::OnceLock;

use super::value::{Kind, Value};

/// Each placeholder, with its SQL for SQLite and for PostgreSQL. SQLite has one writer, so it locks no rows.
const FRAGMENTS: [(&str, &str, &str); 9] = [
    (
        "{clock}",
        "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
        "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)",
    ),
    ("{in ints}", "IN (SELECT value FROM json_each(?))", "= ANY (CAST(? AS BIGINT[]))"),
    ("{in texts}", "IN (SELECT value FROM json_each(?))", "= ANY (CAST(? AS TEXT[]))"),
    // A table that was empty when PostgreSQL last analysed it would be read whole for a join, but not for an array.
    ("{in v.key}", "IN (SELECT key FROM v)", "= ANY (ARRAY(SELECT key FROM v))"),
    ("{joined data}", "CAST(string_agg(data, '') AS BLOB)", "string_agg(data, '')"),
    ("{lock}", "", "FOR UPDATE"),
    ("{position}", "instr", "strpos"),
    (
        "{check_is_free}",
        "",
        "AND EXISTS (SELECT FROM checks AS free WHERE free.feed = v.key FOR NO KEY UPDATE SKIP LOCKED)",
    ),
    ("{skip_locked}", "", "FOR UPDATE SKIP LOCKED"),
];

/// SQLite has no arrays, so a batch is padded to one of these numbers of rows. That keeps the prepared texts few.
pub const SQLITE_BATCHES: [usize; 4] = [1, 8, 32, 128];

/// The text of a statement.
pub struct Sql {
    pub text: &'static str,
    postgres: OnceLock<String>,
    sqlite: [OnceLock<String>; SQLITE_BATCHES.len()],
}

#[cfg(test)]
inventory::collect!(&'static Sql);

/// Declares a statement, and gives a [`Statement`] without values.
macro_rules! sql {
    ($($text:expr),+ $(,)?) => {{
        static SQL: $crate::db::Sql = $crate::db::Sql::new(concat!($($text),+));
        #[cfg(test)]
        inventory::submit!(&SQL);
        $crate::db::Statement { sql: &SQL, values: Vec::new() }
    }};
}
pub(crate) use sql;

/// A statement with the values of its parameters.
pub struct Statement {
    pub sql: &'static Sql,
    pub values: Vec<Value>,
}

impl Statement {
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }
}

/// A statement's text around its `{rows}`.
struct Batch {
    before: &'static str,
    columns: &'static str,
    after: &'static str,
}

impl Sql {
    pub const fn new(text: &'static str) -> Sql {
        Sql { text, postgres: OnceLock::new(), sqlite: [const { OnceLock::new() }; SQLITE_BATCHES.len()] }
    }

    /// The text for SQLite, with room for `SQLITE_BATCHES[size]` rows and then a parameter for how many are real.
    pub fn sqlite(&'static self, size: usize) -> &'static str {
        self.sqlite[size].get_or_init(|| {
            let text = self.with_rows(|columns| {
                let names = columns.iter().zip(1..).map(|((name, _), at)| format!("column{at} AS {name}"));
                let row = format!("({})", vec!["?"; columns.len()].join(","));
                let rows = vec![row; SQLITE_BATCHES[size]].join(",");
                format!("(SELECT {} FROM (VALUES {rows}) LIMIT ?) AS v", Vec::from_iter(names).join(", "))
            });
            // SQLite would plan with a plain parameter's value, and so prepare the statement again for each run.
            let text = text.replace("LIMIT ?", "LIMIT +?");
            FRAGMENTS.iter().fold(text, |text, (placeholder, sqlite, _)| text.replace(placeholder, sqlite))
        })
    }

    /// The text for PostgreSQL, which takes each column of a batch as an array.
    pub fn postgres(&'static self) -> &'static str {
        self.postgres.get_or_init(|| {
            let text = self.with_rows(|columns| {
                let arrays = columns.iter().map(|(_, kind)| format!("CAST(? AS {}[])", kind.postgres_type()));
                let names = Vec::from_iter(columns.iter().map(|(name, _)| *name)).join(", ");
                format!("unnest({}) AS v({names})", Vec::from_iter(arrays).join(", "))
            });
            let text =
                FRAGMENTS.iter().fold(text, |text, (placeholder, _, own)| text.replace(placeholder, own));
            let mut numbered = String::with_capacity(text.len() * 2);
            for (number, piece) in text.split('?').enumerate() {
                if number > 0 {
                    let _ = write!(numbered, "${number}");
                }
                numbered.push_str(piece);
            }
            numbered
        })
    }

    /// How many parameters come before the batch.
    pub fn parameters_before_rows(&self) -> usize {
        let before = self.batch().map_or("", |batch| batch.before);
        ["?", "{in ints}", "{in texts}"].iter().map(|parameter| before.matches(parameter).count()).sum()
    }

    fn batch(&self) -> Option<Batch> {
        let (before, rest) = self.text.split_once("{rows ")?;
        let (columns, after) = rest.split_once('}')?;
        Some(Batch { before, columns, after })
    }

    fn with_rows(&self, table: impl FnOnce(&[(&str, Kind)]) -> String) -> String {
        let Some(Batch { before, columns, after }) = self.batch() else { return self.text.to_owned() };
        let column = |column: &'static str| {
            let (name, kind) = column.split_once(':')?;
            Some((name, Kind::ALL.into_iter().find(|known| known.name() == kind)?))
        };
        let columns =
            columns.split_whitespace().map(|it| column(it).expect("a column has a name and a type"));
        [before, &table(&Vec::from_iter(columns)), after].concat()
    }
}

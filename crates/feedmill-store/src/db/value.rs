//! The values of a statement's parameters.

use feedmill_model::Time;
use serde::Serialize;
use sqlx::Arguments;
use sqlx::postgres::PgArguments;
use sqlx::sqlite::SqliteArguments;

use crate::error::{Result, database_error};

/// The types that columns have.
#[derive(Clone, Copy)]
pub enum Kind {
    Integer,
    Text,
    Bytes,
}

impl Kind {
    pub const ALL: [Kind; 3] = [Kind::Integer, Kind::Text, Kind::Bytes];

    /// The name that it has in `{rows}`.
    pub fn name(self) -> &'static str {
        match self {
            Kind::Integer => "int",
            Kind::Text => "text",
            Kind::Bytes => "blob",
        }
    }

    pub fn postgres_type(self) -> &'static str {
        match self {
            Kind::Integer => "BIGINT",
            Kind::Text => "TEXT",
            Kind::Bytes => "BYTEA",
        }
    }
}

/// A statement's parameter. Each variant has its own NULL, because PostgreSQL needs to know the type of one.
#[derive(Clone)]
pub enum Value {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
    /// The list for `{in ints}`.
    Integers(Vec<i64>),
    /// The list for `{in texts}`.
    Texts(Vec<String>),
}

macro_rules! values {
    ($($type:ty => $variant:ident($convert:expr),)*) => {$(
        impl From<Option<$type>> for Value {
            fn from(value: Option<$type>) -> Value {
                Value::$variant(value.map($convert))
            }
        }

        impl From<$type> for Value {
            fn from(value: $type) -> Value {
                Some(value).into()
            }
        }
    )*};
}

values! {
    i64 => Integer(i64::from),
    u64 => Integer(u64::cast_signed),
    bool => Integer(i64::from),
    Time => Integer(|time| time.0),
    &str => Text(String::from),
    String => Text(String::from),
    Vec<u8> => Bytes(Vec::from),
}

impl From<Vec<i64>> for Value {
    fn from(list: Vec<i64>) -> Value {
        Value::Integers(list)
    }
}

impl From<&[i64]> for Value {
    fn from(list: &[i64]) -> Value {
        Value::Integers(list.to_vec())
    }
}

impl From<Vec<String>> for Value {
    fn from(list: Vec<String>) -> Value {
        Value::Texts(list)
    }
}

/// One row of a batch.
macro_rules! tuple {
    ($($value:expr),* $(,)?) => { [$($crate::db::Value::from($value)),*] };
}
pub(crate) use tuple;

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our own types have only text keys")
}

pub fn bind_for_sqlite(
    arguments: &mut SqliteArguments,
    values: impl IntoIterator<Item = Value>,
) -> Result<()> {
    values.into_iter().try_for_each(|value| {
        match value {
            Value::Integer(value) => arguments.add(value),
            Value::Text(value) => arguments.add(value),
            Value::Bytes(value) => arguments.add(value),
            Value::Integers(list) => arguments.add(json(&list)),
            Value::Texts(list) => arguments.add(json(&list)),
        }
        .map_err(database_error)
    })
}

pub fn bind_for_postgres(arguments: &mut PgArguments, values: impl IntoIterator<Item = Value>) -> Result<()> {
    values.into_iter().try_for_each(|value| {
        match value {
            Value::Integer(value) => arguments.add(value),
            Value::Text(value) => arguments.add(value),
            Value::Bytes(value) => arguments.add(value),
            Value::Integers(list) => arguments.add(list),
            Value::Texts(list) => arguments.add(list),
        }
        .map_err(database_error)
    })
}

/// One column of a batch, as PostgreSQL takes it.
#[derive(Default)]
pub struct Array {
    integers: Vec<Option<i64>>,
    texts: Vec<Option<String>>,
    bytes: Vec<Option<Vec<u8>>>,
}

impl Array {
    /// All values of a column have the same type.
    pub fn push(&mut self, value: Value) {
        match value {
            Value::Integer(value) => self.integers.push(value),
            Value::Text(value) => self.texts.push(value),
            Value::Bytes(value) => self.bytes.push(value),
            Value::Integers(_) | Value::Texts(_) => unreachable!("a row holds no list"),
        }
    }

    pub fn bind(self, arguments: &mut PgArguments) -> Result<()> {
        match (self.integers.is_empty(), self.texts.is_empty()) {
            (false, _) => arguments.add(self.integers),
            (_, false) => arguments.add(self.texts),
            _ => arguments.add(self.bytes),
        }
        .map_err(database_error)
    }
}

//! A row of a statement's result.

use feedmill_model::Time;
use serde::de::DeserializeOwned;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{Decode, Postgres, Row as _, Sqlite, Type};

use super::value::{Kind, Value};
use crate::error::{Result, corrupt_state};

pub enum Row {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

impl Row {
    pub fn get<'row, T>(&'row self, column: &str) -> Result<T>
    where
        T: Decode<'row, Sqlite> + Type<Sqlite> + Decode<'row, Postgres> + Type<Postgres>,
    {
        match self {
            Row::Sqlite(row) => row.try_get(column),
            Row::Postgres(row) => row.try_get(column),
        }
        .map_err(corrupt_state)
    }

    /// An integer column as unsigned. NULL reads as 0.
    pub fn count(&self, column: &str) -> Result<u64> {
        Ok(self.get::<Option<i64>>(column)?.unwrap_or(0).cast_unsigned())
    }

    /// Whether an integer column is neither NULL nor 0.
    pub fn flag(&self, column: &str) -> Result<bool> {
        Ok(self.count(column)? != 0)
    }

    /// A column as a parameter for another statement.
    pub fn value(&self, column: &str, kind: Kind) -> Result<Value> {
        match kind {
            Kind::Integer => self.get(column).map(Value::Integer),
            Kind::Text => self.get(column).map(Value::Text),
            Kind::Bytes => self.get(column).map(Value::Bytes),
        }
    }

    pub fn time(&self, column: &str) -> Result<Option<Time>> {
        Ok(self.get::<Option<i64>>(column)?.map(Time))
    }

    /// A JSON column. NULL reads as JSON's `null`.
    pub fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        serde_json::from_str(self.get::<Option<&str>>(column)?.unwrap_or("null"))
            .map_err(|error| corrupt_state(format!("{column}: {error}")))
    }
}

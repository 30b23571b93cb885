//! Runs the same statements on SQLite and PostgreSQL, and knows nothing of what they are about.

mod connection;
mod location;
pub mod migrations;
pub mod postgres;
mod row;
pub mod sqlite;
mod statement;
mod value;

pub use self::connection::{Connection, Engine, Pools, StatementCounts, TransactionMode};
pub use self::location::Location;
pub use self::row::Row;
pub(crate) use self::statement::sql;
pub use self::statement::{Sql, Statement};
pub(crate) use self::value::tuple;
pub use self::value::{Kind, Value, json};

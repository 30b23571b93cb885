//! The schema's migrations, which are part of the binary.
//!
//! They are listed here and not found by `sqlx::migrate!`, because that macro compiles much of sqlx a second time.

use feedmill_model::{Code, Error};
use sqlx::SqlSafeStr;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};

use crate::error::database_error;

/// A migration's description, and its SQL for SQLite and for PostgreSQL.
macro_rules! migration {
    ($number:literal, $description:literal) => {
        (
            $description,
            include_str!(concat!("../migrations/sqlite/", $number, "_", $description, ".sql")),
            include_str!(concat!("../migrations/postgres/", $number, "_", $description, ".sql")),
        )
    };
}

/// Every migration, in the order of their versions from 1.
const MIGRATIONS: &[(&str, &str, &str)] =
    &[migration!("0001", "first"), migration!("0002", "second"), migration!("0003", "third")];

pub fn sqlite() -> Migrator {
    migrator(MIGRATIONS.iter().map(|(description, sql, _)| (*description, *sql)))
}

pub fn postgres() -> Migrator {
    migrator(MIGRATIONS.iter().map(|(description, _, sql)| (*description, *sql)))
}

fn migrator(migrations: impl Iterator<Item = (&'static str, &'static str)>) -> Migrator {
    let migration = |((description, sql), version): ((&'static str, &'static str), i64)| {
        Migration::new(version, description.into(), MigrationType::Simple, sql.into_sql_str(), false)
    };
    Migrator::with_migrations(migrations.zip(1..).map(migration).collect())
}

pub fn error(error: MigrateError) -> Error {
    match error {
        MigrateError::VersionMissing(version) => Error::new(
            Code::DatabaseNewer,
            format!("the database has schema version {version}, which this Feedmill does not know"),
        )
        .hint("run the newer Feedmill that wrote it, or restore a backup from before the upgrade"),
        MigrateError::VersionMismatch(_) => {
            database_error("the database was not made by a release of Feedmill")
                .hint("give Feedmill a database of its own")
        }
        MigrateError::Execute(error) => database_error(error),
        error => database_error(error),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_migration_file_is_listed() {
        for database in ["sqlite", "postgres"] {
            let files = std::fs::read_dir(format!("migrations/{database}")).unwrap().count();
            assert_eq!(files, super::MIGRATIONS.len(), "{database}");
        }
    }
}

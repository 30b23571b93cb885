//! The schema's migrations, which are part of the binary.
//!
//! They are listed here and not found by `sqlx::migrate!`, because that macro compiles much of sqlx a second time.

use feedmill_model::{Code, Error};
use sqlx::SqlSafeStr;
use sqlx::migrate::{Migration, MigrationType, Migrator};

use super::connection::Connection;
use super::statement::sql;
use crate::error::{Result, database_error};

/// A migration's description, and its SQL for SQLite and for PostgreSQL.
macro_rules! migration {
    ($number:literal, $description:literal) => {
        (
            $description,
            include_str!(concat!("../../migrations/sqlite/", $number, "_", $description, ".sql")),
            include_str!(concat!("../../migrations/postgres/", $number, "_", $description, ".sql")),
        )
    };
}

/// Every migration, in the order of their versions from 1.
const MIGRATIONS: &[(&str, &str, &str)] =
    &[migration!("0001", "first"), migration!("0002", "second"), migration!("0003", "third")];

/// The version of the schema that this program reads and writes.
pub const CURRENT_VERSION: i64 = MIGRATIONS.len() as i64;

/// How a database's schema compares with this program's.
pub enum Schema {
    /// The database has none of Feedmill's tables.
    Missing,
    /// It has this earlier version.
    Older(i64),
    Current,
}

impl Schema {
    /// Fails for a schema that this program does not know.
    pub async fn read(db: &mut Connection) -> Result<Schema> {
        let find_table = match db.is_postgres() {
            true => {
                "SELECT 1 FROM pg_tables WHERE schemaname = 'feedmill' AND tablename = '_sqlx_migrations'"
            }
            false => "SELECT 1 FROM sqlite_master WHERE name = '_sqlx_migrations'",
        };
        if db.native(find_table).await?.is_empty() {
            return Ok(Schema::Missing);
        }
        let applied = db.all(sql!("SELECT version, checksum FROM _sqlx_migrations ORDER BY version")).await?;
        let Some(last) = applied.last() else { return Ok(Schema::Missing) };
        let version = last.get("version")?;
        refuse_newer(version)?;
        for (row, known) in applied.iter().zip(migrator(db).iter()) {
            if row.get::<&[u8]>("checksum")? != &*known.checksum {
                return Err(database_error("the database was not made by a release of Feedmill")
                    .hint("give Feedmill a database of its own"));
            }
        }
        Ok(if version == CURRENT_VERSION { Schema::Current } else { Schema::Older(version) })
    }
}

/// Applies the pending migrations. `db` must be a transaction that keeps other processes from doing the same.
pub async fn apply(db: &mut Connection) -> Result<()> {
    let mut migrator = migrator(db);
    migrator.set_locking(false);
    db.migrate(&migrator).await
}

fn migrator(db: &Connection) -> Migrator {
    let migration = |(&(description, sqlite, postgres), version): (&(&'static str, _, _), i64)| {
        let text: &'static str = if db.is_postgres() { postgres } else { sqlite };
        // They share the caller's transaction, so that an upgrade happens whole or not at all.
        let no_transaction = true;
        Migration::new(
            version,
            description.into(),
            MigrationType::Simple,
            text.into_sql_str(),
            no_transaction,
        )
    };
    Migrator::with_migrations(MIGRATIONS.iter().zip(1..).map(migration).collect())
}

pub fn refuse_newer(version: i64) -> Result<()> {
    if version <= CURRENT_VERSION {
        return Ok(());
    }
    let cause = format!("the database has schema version {version}, which this Feedmill does not know");
    Err(Error::new(Code::DatabaseNewer, cause)
        .hint("run the newer Feedmill that wrote it, or restore a backup from before the upgrade"))
}

/// The error for a command that only looks, and finds the schema `version`.
pub fn older(version: i64) -> Error {
    let cause = format!(
        "the database has schema version {version}, which this Feedmill would migrate to {CURRENT_VERSION}"
    );
    Error::new(Code::DatabaseOlder, cause)
        .hint("back it up and stop every older node; then `feedmill migrate` or `feedmill run` migrates it")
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

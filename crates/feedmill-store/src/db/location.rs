//! The address of a database: a SQLite file or a PostgreSQL URL.

use std::fmt;
use std::path::{Path, PathBuf};

use feedmill_model::{Code, Error, MaskedUrl};

use super::postgres::Target;
use crate::error::Result;

/// Where the database is.
#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    /// The path of a SQLite file.
    Sqlite(PathBuf),
    /// A PostgreSQL connection URL. `Display` masks its password.
    Postgres(MaskedUrl),
}

impl Location {
    /// Parses a `postgres://` URL or a SQLite path. A relative path is resolved against `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Location> {
        let invalid = |cause: String| {
            Error::new(Code::BadConfig, cause)
                .hint("give a SQLite file path or postgres://USER@HOST/DATABASE")
        };
        match text.split_once("://") {
            Some(("postgres" | "postgresql", _)) => {
                Target::parse(text).map(|_| Location::Postgres(text.into()))
            }
            Some(("sqlite", path)) => Ok(Location::Sqlite(folder.join(path))),
            Some((scheme, _)) => Err(invalid(format!("`{scheme}` databases are not supported"))),
            None if text.is_empty() || text == ":memory:" => Err(invalid("the database needs a file".into())),
            None => Ok(Location::Sqlite(folder.join(text))),
        }
    }

    /// The folder of lock files that tell the processes sharing a SQLite file which of them are alive.
    pub(crate) fn lock_folder(&self) -> Option<PathBuf> {
        let Location::Sqlite(path) = self else { return None };
        let mut folder = path.canonicalize().unwrap_or_else(|_| path.clone()).into_os_string();
        folder.push("-locks");
        Some(folder.into())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Location::Sqlite(path) => path.display().fmt(f),
            Location::Postgres(url) => url.fmt(f),
        }
    }
}

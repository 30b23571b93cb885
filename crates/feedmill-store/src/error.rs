//! The errors that the store returns.

use feedmill_model::{Code, Error};

pub type Result<T> = std::result::Result<T, Error>;

/// The error for a database that could not be reached or that refused a statement.
pub fn database_error(cause: impl ToString) -> Error {
    Error::new(Code::Database, cause.to_string())
        .hint("check that the database is reachable and writable, and that its disk has room")
}

/// The error for stored data that is missing or cannot be decoded.
pub fn corrupt_state(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::CorruptState, format!("the database is damaged: {cause}"))
        .hint("restore a backup, or remove the feed and add it again")
}

/// The error for a write by a node that has lost its lease or leader role, or whose feed has changed.
pub fn stale_lease() -> Error {
    Error::new(Code::Busy, "the feed was changed or taken over during the scan, so the result was dropped")
        .hint("nothing is lost; scan it again")
}

/// The error for a connection to PostgreSQL that could not be opened.
pub fn connect_error(error: sqlx::Error) -> Error {
    let is_tls = |error: &std::io::Error| error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>());
    let hint = match &error {
        sqlx::Error::Tls(_) => TLS_HINT,
        sqlx::Error::Io(error) if is_tls(error) => TLS_HINT,
        sqlx::Error::Database(_) => "check the URL's user, password and database, and the server's log",
        _ => "check the URL's host and port, and that the server is running",
    };
    database_error(error).hint(hint)
}

const TLS_HINT: &str = "check that the server's certificate fits the URL's host, `sslmode` and `sslrootcert`";

/// The error for a server or a connection that has gone silent.
pub fn no_answer() -> Error {
    database_error("the database does not answer")
        .hint("check the server, and the network or proxy before it")
}

/// The error for a server that takes no writes.
pub fn read_only() -> Error {
    database_error("the database is read-only")
        .hint("check that the URL leads to the primary, and that `default_transaction_read_only` is off")
}

/// The error for a caller that waited too long for a free connection.
pub fn all_in_use() -> Error {
    database_error("no connection to the database became free in time")
        .hint("check whether the database is overloaded or unreachable, and try again")
}

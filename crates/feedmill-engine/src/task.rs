//! Runs work on other threads and tasks, and turns a panic there into an error.

use std::panic::AssertUnwindSafe;

use feedmill_model::Error;
use futures_util::FutureExt;
use tokio::task::JoinError;

/// Runs CPU work, or a write that may block, off the async threads.
pub async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(join_error)?
}

/// Turns a panic into an error, so that it fails one piece of work and not the process.
pub async fn catch_panic<T, E: From<Error>>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| Err(Error::panicked(&*panic).into()))
}

/// The error for a task that panicked or was aborted.
pub fn join_error(error: JoinError) -> Error {
    error.try_into_panic().map_or_else(|_| Error::cancelled(), |panic| Error::panicked(&*panic))
}

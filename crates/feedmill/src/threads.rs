//! Work on other threads and tasks, where a panic or a stop is only a failure.

use std::any::Any;
use std::panic::AssertUnwindSafe;

use feedmill_model::{Code, Error};
use futures_util::FutureExt;
use tokio::task::JoinError;

/// Runs CPU work, or a write that may block, off the async threads.
pub async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(unfinished)?
}

/// Turns a panic into the failure of one piece of work.
pub async fn contain_panic<T, E: From<Error>>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| Err(panicked(&*panic).into()))
}

/// Why a task has no result.
pub fn unfinished(error: JoinError) -> Error {
    error.try_into_panic().map_or_else(|_| cancelled(), |panic| panicked(&*panic))
}

pub fn cancelled() -> Error {
    Error::new(Code::Cancelled, "Feedmill is stopping")
}

pub fn panicked(panic: &(dyn Any + Send)) -> Error {
    let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    Error::new(Code::Internal, format!("Feedmill panicked: {}", cause.unwrap_or("no cause given")))
        .hint("this is a bug; please report it with the feed")
}

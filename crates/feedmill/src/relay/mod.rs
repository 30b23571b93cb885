//! Taking committed messages from the outbox to their sink.

pub mod body;
mod print;
mod redis;

use feedmill_model::{Code, Failure};

pub use self::print::{Form, is_closed, print_next, unwritable};
pub use self::redis::{Relay, Step};

/// Runs CPU work, or a write that may block, off the async threads.
pub async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) => match error.try_into_panic() {
            Ok(panic) => Err(crate::pipeline::panicked(&*panic)),
            Err(_) => Err(Failure::new(Code::Cancelled, "Feedmill is stopping")),
        },
    }
}

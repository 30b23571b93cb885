//! Moves decoding and printing off the async threads.

use feedmill_model::Error;

pub async fn run<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let joined = tokio::task::spawn_blocking(work).await;
    joined.map_err(|error| {
        error.try_into_panic().map_or_else(|_| Error::cancelled(), |it| Error::panicked(&*it))
    })?
}

//! Waiting for a list to have an item, without taking it.

use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep_until};

use crate::connection::RedisClient;

/// How long each request blocks in Redis. A dead connection goes unnoticed for this long plus the sink's
/// `timeout`. It is below the minute after which many proxies close a silent connection.
const BLOCK_TIMEOUT: Duration = Duration::from_secs(45);
/// How often to poll when Redis refuses to block, because it is out of memory, is older than 6.2 or denies
/// the command.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Watches one list with a blocking request. The request is kept from one wait to the next, because
/// cancelling it would close its connection.
pub struct ListWatcher {
    key: String,
    request: BoxFuture<'static, RedisClient>,
}

impl ListWatcher {
    pub fn new(client: RedisClient, key: &str) -> Self {
        Self { key: key.to_owned(), request: request(client, key.to_owned()).boxed() }
    }

    /// Starts a new request with `client`. An unfinished request is dropped, which closes its connection.
    pub fn restart(&mut self, client: RedisClient) {
        self.request = request(client, self.key.clone()).boxed();
    }

    /// Ready when the list may have an item.
    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let client = ready!(self.request.poll_unpin(context));
        self.restart(client);
        Poll::Ready(())
    }
}

async fn request(mut client: RedisClient, key: String) -> RedisClient {
    // BLMOVE from the head of a list back to its head changes nothing, but blocks until the list has an item.
    let mut command = redis::cmd("BLMOVE");
    command.arg(&key).arg(&key).arg("LEFT").arg("LEFT").arg(BLOCK_TIMEOUT.as_secs());
    loop {
        let started = Instant::now();
        match client.blocking_command::<Option<Vec<u8>>>(&key, &command, BLOCK_TIMEOUT).await {
            Ok(None) => continue,
            Ok(Some(_)) => {}
            // The error is ignored because the inbox reads the list next, and that read reports any real
            // problem. The pause counts from the request's start, so a lost connection is replaced at once.
            Err(_) => sleep_until(started + POLL_INTERVAL).await,
        }
        return client;
    }
}

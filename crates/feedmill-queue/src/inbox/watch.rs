//! Waiting for a list to have an item, without taking it.

use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::link::Link;

/// How long Redis holds each request. It bounds the time that a dead connection goes unnoticed.
const BLOCK: Duration = Duration::from_secs(5);
/// The pace when Redis will not block: it is full, older than 6.2, or denies the command.
const POLL: Duration = Duration::from_millis(50);

/// A request outlives the wait that began it, since cancelling it would cost its connection.
pub struct Watch {
    key: String,
    request: BoxFuture<'static, Link>,
}

impl Watch {
    pub fn new(link: Link, key: &str) -> Self {
        Self { key: key.to_owned(), request: request(link, key.to_owned()).boxed() }
    }

    /// Ready when the list may have an item.
    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let link = ready!(self.request.poll_unpin(context));
        self.request = request(link, self.key.clone()).boxed();
        Poll::Ready(())
    }
}

async fn request(mut link: Link, key: String) -> Link {
    // Moving an item to where it already is changes nothing, and blocks until there is one.
    let mut command = redis::cmd("BLMOVE");
    command.arg(&key).arg(&key).arg("LEFT").arg("LEFT").arg(BLOCK.as_secs());
    loop {
        match link.blocking_command::<Option<Vec<u8>>>(&key, &command, BLOCK).await {
            Ok(None) => continue,
            Ok(Some(_)) => {}
            // The read that follows reports any error that matters.
            Err(_) => tokio::time::sleep(POLL).await,
        }
        return link;
    }
}

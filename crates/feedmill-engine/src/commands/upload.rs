//! Receives an upload, and stores it for a scan.

use std::pin::pin;
use std::time::Duration;

use feedmill_model::{Clock, Code, Error, Mode, Permission, Principal, Size, Span};
use feedmill_store::{Audited, Store, StoredFeed, Upload, UploadChunk};
use futures_util::{Stream, TryStreamExt};
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::refusals::unknown_feed;
use crate::task::run_blocking;

/// How long after its `timeout` an upload that was not completed is deleted. It allows for the nodes' clocks.
const GRACE: Duration = Duration::from_secs(300);

/// What the sender says about a body.
pub struct UploadHeaders {
    /// Its `Content-Length`.
    pub length: Option<u64>,
    /// Its `Content-Type`.
    pub content_type: Option<String>,
    /// Its `Content-Encoding`.
    pub content_encoding: Option<String>,
}

/// Stores `body` durably as the latest upload of the feed `id`, and returns its length. After an error, the feed is as
/// it was. The future must be run to its end, or what it has stored is deleted only much later.
pub async fn upload<Bytes: AsRef<[u8]>>(
    store: &Store,
    (id, by): (&str, &Principal),
    headers: UploadHeaders,
    body: impl Stream<Item = Result<Bytes, Error>>,
    clock: Clock,
) -> Result<u64, Error> {
    by.authorize(Permission::Upload, Some(id))?;
    let feed = accepting(store.feeds().find(id).await?, id)?;
    check_size(&feed, headers.length.unwrap_or(0))?;
    if headers.content_type.as_ref().is_some_and(|it| it.to_ascii_lowercase().starts_with("multipart/")) {
        return Err(Error::new(Code::BadCommand, "the body is a form, and not the file itself")
            .hint("send the file as the whole body, as `curl -T FILE` does"));
    }
    let limit = feed.settings.timeout();
    let no = store.uploads().start(&feed, clock.now() + limit + GRACE, clock.now()).await?;
    let storing = async {
        let too_slow = |_| {
            Error::new(Code::Timeout, format!("the upload did not finish within {}", Span(limit)))
                .hint("compress the file, or raise the feed's `timeout`")
        };
        let (bytes, chunks) =
            timeout_at(Instant::now() + limit, receive(store, &feed, no, body)).await.map_err(too_slow)??;
        let mut transaction = store.transaction().await?;
        let feed = accepting(transaction.feed(id).await?, id)?;
        let upload = Upload {
            no,
            bytes,
            content_type: headers.content_type,
            content_encoding: headers.content_encoding,
        };
        transaction.complete_upload(&feed, upload, chunks, clock.now()).await?;
        let audited = Audited { after: json!({ "bytes": bytes }), ..Audited::new("upload", Some(id)) };
        transaction.audit(audited, by, clock.now()).await?;
        transaction.commit().await.map(|()| bytes)
    };
    let stored = storing.await;
    if stored.is_err() {
        // If this fails too, its deadline does the same.
        let _ = store.uploads().abandon(no).await;
    }
    stored
}

/// The feed, if it takes an upload now.
fn accepting(feed: Option<StoredFeed>, id: &str) -> Result<StoredFeed, Error> {
    let feed = feed.ok_or_else(|| unknown_feed(id))?;
    if let Some(damage) = &feed.faults.damage {
        return Err(Error::clone(damage));
    }
    if !feed.settings.url().is_upload() {
        return Err(Error::new(Code::BadCommand, format!("{id} is downloaded, and takes no upload"))
            .hint("check the feed's id, or set its `url` to \"upload:\""));
    }
    // Only the latest upload is scanned when a feed is resumed, and a `partial` one does not repeat the others.
    if feed.paused && feed.settings.mode == Some(Mode::Partial) {
        return Err(
            Error::new(Code::Busy, format!("{id} is paused")).hint("send the file again once it is resumed")
        );
    }
    Ok(feed)
}

/// Stores the body, and returns how many bytes and chunks it has.
async fn receive<Bytes: AsRef<[u8]>>(
    store: &Store,
    feed: &StoredFeed,
    upload: i64,
    body: impl Stream<Item = Result<Bytes, Error>>,
) -> Result<(u64, u64), Error> {
    let mut body = pin!(body);
    let (mut stored, mut chunks) = (0, 0);
    loop {
        let mut gathered = Vec::new();
        while gathered.len() < UploadChunk::BYTES
            && let Some(bytes) = body.try_next().await?
        {
            gathered.extend_from_slice(bytes.as_ref());
        }
        let length = gathered.len();
        check_size(feed, stored + length as u64)?;
        if length > 0 {
            store
                .uploads()
                .write(upload, stored, run_blocking(move || UploadChunk::pack(&gathered)).await?)
                .await?;
            (stored, chunks) = (stored + length as u64, chunks + 1);
        }
        match (length < UploadChunk::BYTES, stored) {
            (false, _) => {}
            (true, 0) => {
                return Err(
                    Error::new(Code::BadCommand, "the upload is empty").hint("send the file as the body")
                );
            }
            (true, _) => return Ok((stored, chunks)),
        }
    }
}

fn check_size(feed: &StoredFeed, bytes: u64) -> Result<(), Error> {
    let max_size = feed.settings.max_size();
    if bytes <= max_size {
        return Ok(());
    }
    Err(Error::new(Code::TooLarge, format!("the upload is larger than {}", Size(max_size)))
        .hint("compress the file, or raise the feed's `max_size`"))
}

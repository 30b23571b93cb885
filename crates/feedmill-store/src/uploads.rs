//! The bodies that were uploaded. They are in the database, so that any node can scan them.
//!
//! An upload is stored in small transactions, and counts only once a durable one has completed it. That one also asks
//! for a scan of just this upload, so that none is passed over.

use feedmill_model::{Code, Error, Time};

use crate::db::{Connection, Statement, json, sql};
use crate::edits::Transaction;
use crate::error::{Result, corrupt_state};
use crate::feeds::Feed;
use crate::requests::Task;
use crate::state::FeedNo;
use crate::store::Store;

/// How many uploads of one feed may be arriving or waiting for their scan, which bounds the space that they take.
const MAX_OPEN: u64 = 16;
const CHUNKS_PER_READ: u64 = 4;
const CHUNKS_PER_DELETE: u64 = 16;
/// The zstd level.
const LEVEL: i32 = 1;

/// One uploaded body.
#[derive(Clone, Debug, Default)]
pub struct Upload {
    /// Its number, which no other upload ever has.
    pub no: i64,
    /// Its length.
    pub bytes: u64,
    /// The `Content-Type` that it came with.
    pub content_type: Option<String>,
    /// The `Content-Encoding` that it came with.
    pub content_encoding: Option<String>,
}

/// A stretch of an upload, compressed. Packing and unpacking one is work for a blocking thread.
pub struct UploadChunk(Vec<u8>);

impl UploadChunk {
    /// About how many bytes to put in one.
    pub const BYTES: usize = 256 << 10;

    /// Compresses `bytes`, with a checksum.
    pub fn pack(bytes: &[u8]) -> Result<UploadChunk> {
        let pack = || {
            let mut zstd = zstd::bulk::Compressor::new(LEVEL)?;
            zstd.include_checksum(true)?;
            zstd.compress(bytes)
        };
        pack().map(UploadChunk).map_err(|error| Error::new(Code::Internal, error.to_string()))
    }

    /// The bytes that it was made from.
    pub fn unpack(&self) -> Result<Vec<u8>> {
        zstd::decode_all(&self.0[..]).map_err(|error| corrupt_state(format!("an upload: {error}")))
    }
}

/// Stores and reads uploads.
#[derive(Clone, Copy)]
pub struct Uploads<'a>(&'a Store);

impl Store {
    /// The uploads.
    pub fn uploads(&self) -> Uploads<'_> {
        Uploads(self)
    }
}

impl Uploads<'_> {
    /// Starts an upload and returns its number. It is deleted unless it is completed by the `deadline`.
    pub async fn start(self, feed: &Feed, deadline: Time, now: Time) -> Result<i64> {
        let mut db = self.0.write().await?;
        let open = sql!(
            "SELECT COUNT(*) AS open FROM uploads WHERE feed = ? AND (position IS NULL AND obsolete_at > ?
               OR EXISTS (SELECT 1 FROM requests WHERE requests.feed = uploads.feed AND result IS NULL AND upload = uploads.no))"
        );
        if db.one(open.bind(feed.no).bind(now)).await?.count("open")? >= MAX_OPEN {
            let cause = format!("{MAX_OPEN} uploads to {} are arriving or wait for their scan", feed.id());
            return Err(Error::new(Code::Busy, cause).hint("try again once they have been scanned"));
        }
        let insert = sql!("INSERT INTO uploads (feed, obsolete_at) VALUES (?, ?) RETURNING no");
        let no = db.one(insert.bind(feed.no).bind(deadline)).await?.get("no")?;
        db.commit().await.map(|()| no)
    }

    /// Stores the bytes from the offset `start` on.
    pub async fn write(self, upload: i64, start: u64, chunk: UploadChunk) -> Result<()> {
        let mut db = self.0.write().await?;
        let insert = sql!("INSERT INTO upload_chunks SELECT no, ?, ? FROM uploads WHERE no = ? {lock}");
        db.run(insert.bind(start).bind(chunk.0).bind(upload)).await?;
        db.commit().await
    }

    /// Gives up an upload that has not been completed.
    pub async fn abandon(self, upload: i64) -> Result<()> {
        let mut db = self.0.write().await?;
        db.run(sql!("UPDATE uploads SET obsolete_at = 0 WHERE no = ? AND position IS NULL").bind(upload))
            .await?;
        db.commit().await
    }

    /// The feed's latest upload.
    pub async fn latest(self, feed: FeedNo) -> Result<Option<Upload>> {
        latest(&mut self.0.read().await?, feed).await
    }

    /// The upload that a scan reads: the one that it was `requested` for, or else the latest that waits for no other scan.
    pub async fn to_scan(self, feed: FeedNo, requested: Option<i64>) -> Result<Option<Upload>> {
        let select = sql!(
            "SELECT * FROM uploads WHERE feed = ? AND position IS NOT NULL AND (no = ?
               OR NOT EXISTS (SELECT 1 FROM requests WHERE requests.feed = uploads.feed AND result IS NULL AND upload = uploads.no))
             ORDER BY position DESC LIMIT 1"
        );
        find(&mut self.0.read().await?, select.bind(feed).bind(requested)).await
    }

    /// The next few chunks from the offset `start` on. There are none if the upload has been deleted meanwhile.
    pub async fn read(self, upload: i64, start: u64) -> Result<Vec<UploadChunk>> {
        let select = sql!(
            "SELECT start, data FROM upload_chunks WHERE upload = ? AND start >= ? ORDER BY start LIMIT ?"
        );
        let rows = self.0.read().await?.all(select.bind(upload).bind(start).bind(CHUNKS_PER_READ)).await?;
        if rows.first().is_some_and(|first| first.count("start") != Ok(start)) {
            return Ok(Vec::new());
        }
        rows.iter().map(|row| row.get("data").map(UploadChunk)).collect()
    }

    /// Deletes the uploads that were given up, and those after which a later one has been scanned.
    pub async fn prune(self, now: Time) -> Result<()> {
        let select = sql!(
            "SELECT no FROM uploads WHERE obsolete_at <= ? AND (position IS NULL OR
               NOT EXISTS (SELECT 1 FROM requests WHERE requests.feed = uploads.feed AND result IS NULL AND upload = uploads.no)
               AND EXISTS (SELECT 1 FROM uploads AS later WHERE later.feed = uploads.feed AND later.position > uploads.position
                 AND NOT EXISTS (SELECT 1 FROM requests WHERE requests.feed = later.feed AND result IS NULL AND upload = later.no)))"
        );
        let obsolete = self.0.read().await?.integers(select.bind(now), "no").await?;
        for upload in obsolete {
            while self.delete_some(upload, now).await? {}
        }
        Ok(())
    }

    /// Returns whether there is more to delete.
    async fn delete_some(self, upload: i64, now: Time) -> Result<bool> {
        let mut db = self.0.write().await?;
        // From here on it cannot be completed, or chosen for a scan.
        let give_up = sql!(
            "UPDATE uploads SET position = NULL, obsolete_at = 0 WHERE no = ? AND obsolete_at <= ? RETURNING no"
        );
        if db.optional(give_up.bind(upload).bind(now)).await?.is_none() {
            return Ok(false);
        }
        let delete = sql!(
            "DELETE FROM upload_chunks WHERE upload = ?
               AND start IN (SELECT start FROM upload_chunks WHERE upload = ? ORDER BY start LIMIT ?) RETURNING start"
        );
        let has_more = db.all(delete.bind(upload).bind(upload).bind(CHUNKS_PER_DELETE)).await?.len() as u64
            == CHUNKS_PER_DELETE;
        if !has_more {
            db.run(sql!("DELETE FROM uploads WHERE no = ?").bind(upload)).await?;
        }
        db.commit().await.map(|()| has_more)
    }
}

async fn latest(db: &mut Connection, feed: FeedNo) -> Result<Option<Upload>> {
    let select =
        sql!("SELECT * FROM uploads WHERE feed = ? AND position IS NOT NULL ORDER BY position DESC LIMIT 1");
    find(db, select.bind(feed)).await
}

async fn find(db: &mut Connection, select: Statement) -> Result<Option<Upload>> {
    let Some(row) = db.optional(select).await? else { return Ok(None) };
    Ok(Some(Upload {
        no: row.get("no")?,
        bytes: row.count("bytes")?,
        content_type: row.get("content_type")?,
        content_encoding: row.get("content_encoding")?,
    }))
}

impl Transaction {
    /// Makes an upload the feed's latest, and asks for its scan unless the feed is paused. It has this many `chunks`.
    pub async fn complete_upload(
        &mut self,
        feed: &Feed,
        upload: Upload,
        chunks: u64,
        now: Time,
    ) -> Result<()> {
        let supersede = sql!("UPDATE uploads SET obsolete_at = ? WHERE feed = ? AND obsolete_at IS NULL");
        self.db.run(supersede.bind(now).bind(feed.no)).await?;
        // Counting the chunks shows any that a database has lost in a failover.
        let complete = sql!(
            "UPDATE uploads SET obsolete_at = NULL, bytes = ?, content_type = ?, content_encoding = ?,
               position = (SELECT COALESCE(MAX(position), 0) + 1 FROM uploads AS earlier WHERE earlier.feed = uploads.feed)
             WHERE no = ? AND feed = ? AND obsolete_at > ?
               AND (SELECT COUNT(*) FROM upload_chunks WHERE upload = uploads.no) = ?
             RETURNING no"
        );
        let complete = complete.bind(upload.bytes).bind(upload.content_type).bind(upload.content_encoding);
        if self.db.optional(complete.bind(upload.no).bind(feed.no).bind(now).bind(chunks)).await?.is_none() {
            return Err(Error::new(Code::Busy, "the upload was given up before it was complete")
                .hint("send it again"));
        }
        if feed.paused {
            return Ok(());
        }
        let request = sql!("INSERT INTO requests (feed, feed_id, task, upload) VALUES (?, ?, ?, ?)");
        self.db.run(request.bind(feed.no).bind(feed.id()).bind(json(&Task::Scan)).bind(upload.no)).await
    }

    /// Whether anything has been uploaded to the feed.
    pub async fn has_upload(&mut self, feed: FeedNo) -> Result<bool> {
        Ok(latest(&mut self.db, feed).await?.is_some())
    }

    /// Gives up all the uploads of a feed that is removed, or gets another source.
    pub async fn discard_uploads(&mut self, feed: FeedNo) -> Result<()> {
        self.db
            .run(sql!("UPDATE uploads SET position = NULL, obsolete_at = 0 WHERE feed = ?").bind(feed))
            .await
    }
}

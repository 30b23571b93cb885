//! Opening leases, and reading what their tasks need.

use feedmill_model::Time;

use super::handle::Scans;
use super::lease::{Blob, Fence, Lease};
use crate::blobs::read_blocks;
use crate::db::{Row, sql};
use crate::error::{Result, stale_lease};
use crate::feeds::{Feed, GlobalSettings, read_reading};
use crate::requests::pending_requests;
use crate::schedule::Due;
use crate::state::FeedNo;

/// How many of a snapshot's newest blocks are loaded with its head, and how large each may be. For a small feed that
/// is all of them, so its comparison never waits for the database.
const LOADED_BLOCKS: u64 = 96;
const LOADED_BLOCK_BYTES: u64 = 32 << 10;

/// Which feeds a caller wants leases on.
#[derive(Clone, Copy, Debug)]
pub enum Wanted {
    /// Those that are due by this time or have a request. The caller keeps their due times in memory.
    Scheduled(Time),
    /// The same, for a caller that does not.
    WithWork(Time),
    /// Any.
    Any,
}

/// What became of a feed that a lease was asked for.
#[derive(Debug)]
pub enum Opened<L = Lease> {
    /// It can be worked on.
    Lease(L),
    /// It has no work before its due time.
    NotDue(Due),
    /// Another node has claimed it.
    Taken(FeedNo),
}

impl Scans {
    /// Opens leases on `feeds`. One that does not exist, or has no work and is paused, is left out.
    ///
    /// This only reads, unless others must know at once that a scan has started. That is so for a feed's first scan,
    /// and for one in a window with a deadline. Such a feed is claimed.
    pub async fn open(&self, feeds: &[FeedNo], wanted: Wanted) -> Result<Vec<Opened>> {
        let mut opened = self.read_leases(feeds, wanted).await?;
        let needs_claim = |opened: &mut Opened| match opened {
            Opened::Lease(lease) if lease.is_claimed => false,
            Opened::Lease(lease) => {
                let is_first =
                    matches!(wanted, Wanted::Scheduled(_)) && lease.feed.schedule.scanned_at == Time(0);
                is_first || lease.requests.iter().any(|request| request.has_deadline)
            }
            Opened::NotDue(_) | Opened::Taken(_) => false,
        };
        let again = Vec::from_iter(opened.extract_if(.., needs_claim).map(|opened| opened.feed()));
        if !again.is_empty() {
            opened.extend(self.claim(&again, wanted).await?);
        }
        Ok(opened)
    }

    /// Like [`open`](Self::open), but it claims the feeds first, so that other nodes leave them alone.
    pub async fn claim(&self, feeds: &[FeedNo], wanted: Wanted) -> Result<Vec<Opened>> {
        self.node.claims().take(feeds).await?;
        self.read_leases(feeds, wanted).await
    }

    async fn read_leases(&self, feeds: &[FeedNo], wanted: Wanted) -> Result<Vec<Opened>> {
        let term = self.node.term();
        let select = sql!(
            "SELECT no, id, origin, host, paused, resumed_at, rekey_used, revision, staged, version, sink, error, settings,
               summary, state, stamp, due_at, download_class, scanned_at, quiet, subscribed_until, noticed_at,
               (SELECT node FROM claims WHERE claims.feed = no) AS claimed_by,
               (SELECT requests.feed FROM requests WHERE requests.feed = feeds.no AND result IS NULL LIMIT 1) AS requested,
               (SELECT generation FROM meta) AS generation
             FROM feeds JOIN checks ON checks.feed = no WHERE no {in ints}"
        );
        let mut db = self.node.store.read().await?;
        let rows = db.all(select.bind(feeds)).await?;
        let Some(first) = rows.first() else { return Ok(Vec::new()) };
        let global = self.global(&mut db, first.get("generation")?).await?;
        drop(db);
        // These are read after the revision, so a task that answers one in between has fenced this lease off.
        let requested =
            rows.iter().filter_map(|row| row.get("requested").transpose()).collect::<Result<_>>()?;
        let mut requests = pending_requests(&self.node.store, requested).await?;
        let mut opened = Vec::with_capacity(rows.len());
        for row in &rows {
            let requests = requests.remove(&row.get("no")?).unwrap_or_default();
            let mut one = self.read_lease(row, &global, wanted, term, !requests.is_empty())?;
            if let Some(Opened::Lease(lease)) = &mut one {
                lease.requests = requests;
            }
            opened.extend(one);
        }
        Ok(opened)
    }

    fn read_lease(
        &self,
        row: &Row,
        global: &GlobalSettings,
        wanted: Wanted,
        term: i64,
        is_requested: bool,
    ) -> Result<Option<Opened>> {
        let no = row.get("no")?;
        let claimed_by: Option<i64> = row.get("claimed_by")?;
        if claimed_by.is_some_and(|node| node != self.node.no) {
            return Ok(Some(Opened::Taken(no)));
        }
        let check = self.node.store.0.checks.latest(no, row)?;
        if let (Wanted::Scheduled(time) | Wanted::WithWork(time), false) = (wanted, is_requested) {
            if row.flag("paused")? {
                return Ok(None);
            }
            if check.schedule.due_at.is_none_or(|due_at| due_at > time) {
                let host = row.get::<&str>("host")?.into();
                return Ok(Some(Opened::NotDue(Due {
                    feed: no,
                    host,
                    schedule: check.schedule,
                    request: None,
                })));
            }
        }
        let abandoned_from = row.get::<Option<i64>>("staged")?.map(i64::cast_unsigned);
        Ok(Some(Opened::Lease(Lease {
            feed: Box::new(Feed::from_row(row, check, global, |_| ())?),
            reading: None,
            requests: Vec::new(),
            fence: Fence::new(no, row.get("revision")?, term, abandoned_from),
            stamp: check.stamp,
            is_scheduled_here: matches!(wanted, Wanted::Scheduled(_)),
            is_claimed: claimed_by.is_some(),
            is_changed: false,
        })))
    }

    /// Gives the lease its `reading`, unless it has that.
    pub async fn load(&self, lease: &mut Lease) -> Result<()> {
        if lease.reading.is_none() { self.load_with(lease, 0).await.map(drop) } else { Ok(()) }
    }

    /// The same, for a feed that is likely to be small. It also returns some of the snapshot's blocks, in the order of their ids.
    pub async fn load_with_blocks(&self, lease: &mut Lease) -> Result<Vec<Blob>> {
        self.load_with(lease, LOADED_BLOCKS).await
    }

    async fn load_with(&self, lease: &mut Lease, blocks: u64) -> Result<Vec<Blob>> {
        let select = sql!(
            "SELECT CAST(NULL AS BIGINT) AS id, head AS data, reading, merge_head FROM feeds WHERE no = ? AND revision = ?
             UNION ALL
             SELECT id, data, NULL, NULL FROM blocks
             WHERE feed = ? AND length(data) <= ?
               AND id IN (SELECT id FROM blocks WHERE feed = ? ORDER BY feed DESC, id DESC LIMIT ?)"
        );
        let Fence { feed, revision, .. } = lease.fence;
        let select =
            select.bind(feed).bind(revision).bind(feed).bind(LOADED_BLOCK_BYTES).bind(feed).bind(blocks);
        let mut loaded = Vec::new();
        let mut reading = None;
        for row in self.node.store.read().await?.all(select).await? {
            match row.get::<Option<i64>>("id")? {
                Some(id) => loaded.push(Blob { id: id.cast_unsigned(), data: row.get("data")? }),
                None => {
                    reading =
                        Some(read_reading(&row, "data", lease.feed.settings.id(), &mut lease.feed.faults)?)
                }
            }
        }
        lease.reading.get_or_insert(Box::new(reading.ok_or_else(stale_lease)?));
        loaded.sort_unstable_by_key(|block| block.id);
        Ok(loaded)
    }

    /// Reads snapshot blocks of a leased feed, in the order of `ids`.
    pub async fn blocks(&self, fence: &Fence, ids: &[u64]) -> Result<Vec<Vec<u8>>> {
        let mut db = self.node.store.read().await?;
        match read_blocks(&mut db, fence.feed, ids).await {
            Ok(blocks) => Ok(blocks),
            Err(error) => {
                // A missing block need not mean damage: a scan that has committed since may have deleted it.
                let current = sql!("SELECT no FROM feeds WHERE no = ? AND revision = ?");
                let current = db.optional(current.bind(fence.feed).bind(fence.revision)).await?;
                Err(if current.is_some() { error } else { stale_lease() })
            }
        }
    }
}

impl Opened {
    /// The feed's number.
    pub fn feed(&self) -> FeedNo {
        match self {
            Opened::Lease(lease) => lease.feed.no,
            Opened::NotDue(due) => due.feed,
            Opened::Taken(feed) => *feed,
        }
    }

    /// The lease, if there is one.
    pub fn lease(self) -> Option<Lease> {
        if let Opened::Lease(lease) = self { Some(lease) } else { None }
    }
}

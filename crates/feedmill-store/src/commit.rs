//! Writing a scan's result: staged in small transactions, then made visible in one.

use std::collections::{HashMap, HashSet};

use feedmill_model::{Message, Time};

use crate::lease::discard_staged;
use crate::sql::{Connection, Value, corrupt, json, sql, tuple};
use crate::{FeedNo, Lease, Node, Request, Result, Scan, Sink, Store, stale};

/// How many scans of a feed the history keeps.
const HISTORY_SLOTS: u64 = 100;

/// A snapshot block or a message body.
#[derive(Debug)]
pub struct Blob {
    pub id: u64,
    pub data: Vec<u8>,
}

/// Blobs on their way to the database.
#[derive(Debug, Default)]
pub struct Staged {
    pub blocks: Vec<Blob>,
    pub bodies: Vec<Blob>,
}

/// Says that blobs were staged.
#[must_use = "the lease cannot commit without it"]
#[derive(Debug, PartialEq)]
pub struct Receipt(());

impl Receipt {
    pub fn give_to(self, lease: &mut Lease) {
        lease.revision += 1;
        lease.has_staged = true;
    }
}

/// An outbox row: one message, or the first of a run of `changes` messages that share a body.
#[derive(Debug)]
pub struct NewOutboxRow {
    pub message: Message,
    pub body: Option<u64>,
    pub messages: u64,
    /// The size of the body once unpacked.
    pub bytes: u64,
}

impl From<Message> for NewOutboxRow {
    fn from(message: Message) -> NewOutboxRow {
        NewOutboxRow { message, body: None, messages: 1, bytes: 0 }
    }
}

/// All that a piece of work on a feed changes. Committing it ends the lease.
#[derive(Debug)]
pub struct Commit {
    /// Its feed's `host`, `due_at`, `version`, `sink` and `state` are stored as they now stand.
    pub lease: Lease,
    /// The new root of the snapshot, if there is one.
    pub head: Option<Vec<u8>>,
    /// The blobs not staged yet. None drops the staged ones too, as a failed scan must.
    pub blobs: Option<Staged>,
    pub dropped_blocks: Vec<u64>,
    pub outbox_rows: Vec<NewOutboxRow>,
    /// The scan, if the work was one.
    pub scan: Option<Scan>,
    pub keep_in_history: bool,
    pub answered: Vec<Request>,
    pub pause: bool,
}

impl Commit {
    /// A commit that so far changes nothing.
    pub fn new(lease: Lease) -> Commit {
        Commit {
            lease,
            head: None,
            blobs: None,
            dropped_blocks: Vec::new(),
            outbox_rows: Vec::new(),
            scan: None,
            keep_in_history: false,
            answered: Vec::new(),
            pause: false,
        }
    }

    /// Roughly how much the commit will write.
    pub fn bytes(&self) -> usize {
        let blobs = self.blobs.iter().flat_map(|staged| staged.blocks.iter().chain(&staged.bodies));
        blobs.map(|blob| blob.data.len()).sum()
    }
}

impl Node {
    /// Stores blobs that nothing refers to until the commit. The scan may go on meanwhile, but the lease
    /// can write nothing more until it has the receipt.
    pub fn stage(&self, lease: &Lease, staged: Staged) -> impl Future<Output = Result<Receipt>> + use<> {
        // The revision moves on, so a commit is refused if the database has since lost this write.
        let mark = sql("UPDATE feeds SET staged = ?, revision = revision + 1
                        WHERE no = ? AND revision = ? AND lease = ? RETURNING no");
        let mark = mark.bind(lease.first_id).bind(lease.feed.no).bind(lease.revision).bind(self.no);
        let mut writes = Writes::default();
        writes.add_blobs(lease.feed.no, staged);
        let store = self.store.clone();
        async move {
            let mut db = store.write().await?;
            db.optional(mark).await?.ok_or_else(stale)?;
            writes.run(&mut db).await?;
            db.commit().await.map(Receipt)
        }
    }

    /// Commits several feeds in one transaction. One whose revision has moved on is refused alone.
    pub async fn commit(&self, mut commits: Vec<Commit>, now: Time) -> Result<Vec<Result<()>>> {
        // `+ 0` keeps the planner on the primary key and off the index of leases.
        let update = sql("UPDATE feeds SET lease = NULL, staged = NULL, due_at = v.column3,
                            scanned_at = COALESCE(v.column4, scanned_at),
                            version = CASE WHEN v.column5 > version THEN v.column5 ELSE version END,
                            sink = v.column6, failing = v.column7, held = v.column8, state = v.column9,
                            head = COALESCE(v.column10, head), host = v.column11
                          FROM (VALUES {rows}) AS v
                          WHERE no = v.column1 AND revision = v.column2 AND lease + 0 = ?
                          RETURNING no");
        let rows = commits.iter_mut().map(|commit| feed_row(commit, now)).collect();
        let mut db = self.store.write().await?;
        let accepted = db.over(update.bind(self.no), rows).await?;
        let accepted = accepted.iter().map(|row| row.get("no")).collect::<Result<HashSet<FeedNo>>>()?;
        let mut results = Vec::with_capacity(commits.len());
        let mut refused = Vec::new();
        let mut writes = Writes::default();
        for commit in commits {
            let lease = &commit.lease;
            if !accepted.contains(&lease.feed.no) {
                refused.push(lease.feed.no);
                results.push(Err(stale()));
                continue;
            }
            if lease.has_staged && commit.blobs.is_none() {
                discard_staged(&mut db, lease.feed.no, lease.first_id).await?;
            }
            writes.add(commit, now);
            results.push(Ok(()));
        }
        self.release_in(&mut db, &refused).await?;
        writes.run(&mut db).await?;
        db.commit().await?;
        Ok(results)
    }
}

fn feed_row(commit: &mut Commit, now: Time) -> [Value; 11] {
    let feed = &mut commit.lease.feed;
    feed.state.recorded += u64::from(commit.keep_in_history);
    tuple![
        feed.no,
        commit.lease.revision,
        feed.due_at,
        commit.scan.as_ref().map(|_| now),
        feed.version,
        feed.sink.map(Sink::as_str),
        feed.state.failing.is_some(),
        feed.state.hold.as_ref().map_or(0, |hold| hold.keys),
        json(&feed.state),
        commit.head.take(),
        feed.host.as_str(),
    ]
}

/// The rows of many commits, gathered so that each table takes few statements.
#[derive(Default)]
struct Writes {
    blocks: Vec<[Value; 3]>,
    bodies: Vec<[Value; 3]>,
    dropped: Vec<[Value; 2]>,
    outbox_rows: Vec<[Value; 7]>,
    history: Vec<[Value; 4]>,
    answered: Vec<[Value; 1]>,
    window_results: Vec<[Value; 2]>,
    paused: Vec<[Value; 1]>,
}

impl Writes {
    fn add_blobs(&mut self, feed: FeedNo, staged: Staged) {
        let row = |blob: Blob| tuple![feed, blob.id, blob.data];
        self.blocks.extend(staged.blocks.into_iter().map(row));
        self.bodies.extend(staged.bodies.into_iter().map(row));
    }

    fn add(&mut self, commit: Commit, now: Time) {
        let feed = commit.lease.feed;
        self.add_blobs(feed.no, commit.blobs.unwrap_or_default());
        self.dropped.extend(commit.dropped_blocks.into_iter().map(|id| tuple![feed.no, id]));
        let sink = feed.sink.unwrap_or(Sink::Stdout);
        self.outbox_rows
            .extend(commit.outbox_rows.iter().map(|row| outbox_tuple(sink, Some(feed.no), row, now)));
        if commit.keep_in_history {
            let number = feed.state.recorded;
            self.history.push(tuple![feed.no, number % HISTORY_SLOTS, number, json(&commit.scan)]);
        }
        for request in commit.answered {
            if request.in_window {
                self.window_results.push(tuple![request.no, json(&commit.scan)]);
            } else {
                self.answered.push(tuple![request.no]);
            }
        }
        if commit.pause {
            self.paused.push(tuple![feed.no]);
        }
    }

    async fn run(self, db: &mut Connection) -> Result<()> {
        db.over(sql("INSERT INTO blocks VALUES {rows}"), self.blocks).await?;
        db.over(sql("INSERT INTO bodies VALUES {rows}"), self.bodies).await?;
        let drop =
            "DELETE FROM blocks WHERE (feed, id) IN (SELECT column1, column2 FROM (VALUES {rows}) AS v)";
        db.among(sql(drop), self.dropped).await?;
        post(db, self.outbox_rows).await?;
        let record = "INSERT INTO history VALUES {rows}
                      ON CONFLICT (feed, slot) DO UPDATE SET number = excluded.number, scan = excluded.scan";
        db.over(sql(record), self.history).await?;
        db.among(sql("DELETE FROM requests WHERE no IN ({rows})"), self.answered).await?;
        let results = "UPDATE requests SET result = v.column2 FROM (VALUES {rows}) AS v WHERE no = v.column1";
        db.over(sql(results), self.window_results).await?;
        db.over(sql("UPDATE feeds SET paused = 1 WHERE no IN ({rows})"), self.paused).await?;
        Ok(())
    }
}

pub(crate) fn outbox_tuple(sink: Sink, feed: Option<FeedNo>, row: &NewOutboxRow, now: Time) -> [Value; 7] {
    tuple![sink.as_str(), feed, row.body, row.messages, row.bytes, now, json(&row.message)]
}

pub(crate) async fn post(db: &mut Connection, rows: Vec<[Value; 7]>) -> Result<()> {
    let insert = "INSERT INTO outbox (sink, feed, body, messages, bytes, created_at, message) VALUES {rows}";
    db.over(sql(insert), rows).await.map(drop)
}

impl Store {
    /// Blocks of a leased feed, in the order asked.
    pub async fn blocks(&self, lease: &Lease, ids: &[u64]) -> Result<Vec<Vec<u8>>> {
        let mut db = self.read().await?;
        match blocks(&mut db, lease.feed.no, ids).await {
            Ok(blocks) => Ok(blocks),
            Err(error) => {
                // A block is also missing when whoever took the feed over has replaced it.
                let current = sql("SELECT no FROM feeds WHERE no = ? AND revision = ?");
                let current = db.optional(current.bind(lease.feed.no).bind(lease.revision)).await?;
                Err(if current.is_some() { error } else { stale() })
            }
        }
    }
}

pub(crate) async fn blocks(db: &mut Connection, feed: FeedNo, ids: &[u64]) -> Result<Vec<Vec<u8>>> {
    let select = sql("SELECT id, data FROM blocks WHERE feed = ? AND id IN ({rows})").bind(feed);
    let rows = db.among(select, ids.iter().map(|id| tuple![*id]).collect()).await?;
    let rows = rows.into_iter().map(|row| Ok((row.count("id")?, row))).collect::<Result<HashMap<_, _>>>()?;
    let data =
        |id| rows.get(id).ok_or_else(|| corrupt(format!("snapshot block {id} is missing")))?.get("data");
    ids.iter().map(data).collect()
}

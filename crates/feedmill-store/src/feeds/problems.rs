//! The list of problems from a feed's last reading.

use feedmill_model::Problem;

use crate::db::{Connection, sql, tuple};
use crate::error::{Result, corrupt_state};
use crate::state::FeedNo;

/// A list of problems in its stored form, which is empty if there are none.
#[derive(Debug, Default)]
pub struct ProblemList(Vec<u8>);

impl ProblemList {
    /// Encodes the list. That takes CPU time, so call it off the async threads.
    pub fn encode(problems: &[Problem]) -> ProblemList {
        if problems.is_empty() {
            return ProblemList::default();
        }
        let json = serde_json::to_vec(problems).expect("problems have only plain values");
        ProblemList(zstd::bulk::compress(&json, 1).expect("compressing in memory cannot fail"))
    }

    /// Decodes the list. That takes CPU time too.
    pub fn decode(&self) -> Result<Vec<Problem>> {
        if self.0.is_empty() {
            return Ok(Vec::new());
        }
        let problems = zstd::decode_all(&self.0[..]).ok().and_then(|json| serde_json::from_slice(&json).ok());
        problems.ok_or_else(|| corrupt_state("the feed's list of problems cannot be read"))
    }

    pub(super) async fn read(db: &mut Connection, feed: FeedNo) -> Result<ProblemList> {
        let row = db.optional(sql!("SELECT data FROM problems WHERE feed = ?").bind(feed)).await?;
        row.map_or_else(|| Ok(ProblemList::default()), |row| row.get("data").map(ProblemList))
    }

    /// Replaces the stored lists of these feeds.
    pub(crate) async fn store(db: &mut Connection, lists: Vec<(FeedNo, &ProblemList)>) -> Result<()> {
        let (empty, filled): (Vec<_>, Vec<_>) = lists.into_iter().partition(|(_, list)| list.0.is_empty());
        if !empty.is_empty() {
            let feeds = Vec::from_iter(empty.into_iter().map(|(feed, _)| feed));
            db.run(sql!("DELETE FROM problems WHERE feed {in ints}").bind(feeds)).await?;
        }
        let upsert = sql!(
            "INSERT INTO problems SELECT * FROM {rows feed:int data:blob} WHERE TRUE
             ON CONFLICT (feed) DO UPDATE SET data = excluded.data"
        );
        let rows = filled.into_iter().map(|(feed, list)| tuple![feed, list.0.clone()]).collect();
        db.run_batched(upsert, rows).await.map(drop)
    }
}

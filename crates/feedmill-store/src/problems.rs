//! The list of problems from a feed's last reading.

use feedmill_model::Problem;

use crate::error::{Result, corrupt_state};
use crate::sql::{Connection, sql};
use crate::{FeedNo, Store};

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
        let problems = zstd::decode_all(&self.0[..]).ok().and_then(|json| serde_json::from_slice(&json).ok());
        problems.ok_or_else(|| corrupt_state("the feed's list of problems cannot be read"))
    }

    /// Replaces the feed's stored list.
    pub(crate) async fn store(&self, db: &mut Connection, feed: FeedNo) -> Result<()> {
        if self.0.is_empty() {
            return db.run(sql("DELETE FROM problems WHERE feed = ?").bind(feed)).await;
        }
        let upsert =
            sql("INSERT INTO problems VALUES (?, ?) ON CONFLICT (feed) DO UPDATE SET data = excluded.data");
        db.run(upsert.bind(feed).bind(self.0.clone())).await
    }
}

impl Store {
    /// The problems of the feed's last reading, or `None` if no list is stored.
    pub async fn problems(&self, feed: FeedNo) -> Result<Option<ProblemList>> {
        let select = sql("SELECT data FROM problems WHERE feed = ?").bind(feed);
        let row = self.read().await?.optional(select).await?;
        row.map(|row| row.get("data").map(ProblemList)).transpose()
    }
}

//! Adding and reading the requests that wait for work on a feed.

use std::collections::HashMap;

use super::request::{Request, Task};
use crate::db::{Connection, Row, json, sql};
use crate::error::Result;
use crate::quarantine;
use crate::state::FeedNo;
use crate::store::Store;

/// Asks for work that no command is waiting for, such as a merge.
pub async fn add(db: &mut Connection, feed: FeedNo, task: Task) -> Result<()> {
    let insert = sql!("INSERT INTO requests (feed, feed_id, task) SELECT no, id, ? FROM feeds WHERE no = ?");
    db.run(insert.bind(json(&task)).bind(feed)).await
}

/// The requests of each feed, oldest first. One that cannot be read goes to the quarantine.
pub async fn pending_requests(store: &Store, feeds: Vec<FeedNo>) -> Result<HashMap<FeedNo, Vec<Request>>> {
    let mut requests: HashMap<FeedNo, Vec<Request>> = HashMap::new();
    if feeds.is_empty() {
        return Ok(requests);
    }
    // The rows are sorted here, because ORDER BY would tempt the planner to walk the primary key.
    let select = sql!(
        "SELECT no, feed, feed_id, task, keys, upload, request, window_no, traceparent,
           (SELECT deadline FROM windows WHERE windows.no = window_no) AS deadline
         FROM requests WHERE feed {in ints} AND result IS NULL"
    );
    let rows = store.read().await?.all(select.bind(feeds)).await?;
    for row in rows {
        match request(&row) {
            Ok(request) => requests.entry(row.get("feed")?).or_default().push(request),
            Err(error) => {
                let mut db = store.write().await?;
                quarantine::move_request(&mut db, row.get("no")?, row.get("feed_id")?, error).await?;
                db.commit().await?;
            }
        }
    }
    requests.values_mut().for_each(|requests| requests.sort_unstable_by_key(|request| request.no));
    Ok(requests)
}

fn request(row: &Row) -> Result<Request> {
    Ok(Request {
        no: row.get("no")?,
        task: row.json("task")?,
        keys: row.json("keys")?,
        upload: row.get("upload")?,
        request: row.json("request")?,
        in_window: row.flag("window_no")?,
        has_deadline: row.time("deadline")?.is_some(),
        traceparent: row.get("traceparent").unwrap_or_default(),
    })
}

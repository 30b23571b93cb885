//! Reading the requests that wait for some feeds.

use std::collections::HashMap;

use super::request::Request;
use crate::db::{Row, sql};
use crate::error::Result;
use crate::quarantine;
use crate::state::FeedNo;
use crate::store::Store;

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

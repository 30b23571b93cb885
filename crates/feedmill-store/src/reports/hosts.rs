//! How the feeds of other hosts are doing, which shows whether a failure may be this machine's own.

use std::collections::HashMap;

use super::handle::Reports;
use crate::db::sql;
use crate::error::Result;

impl Reports<'_> {
    /// For each host but `host` among the newest active feeds, the error code of one of its feeds. That is empty
    /// if any of them works.
    pub async fn failures_of_other_hosts(self, host: &str) -> Result<Vec<String>> {
        let select = sql!("SELECT host, failure_code FROM
                            (SELECT no, host, failure_code, paused FROM feeds WHERE no > 0 ORDER BY no DESC LIMIT 500) AS newest
                          WHERE host <> ? AND host <> '' AND paused = 0
                            AND (SELECT scanned_at FROM checks WHERE feed = no) > 0");
        let mut codes: HashMap<String, String> = HashMap::new();
        for row in self.0.read().await?.all(select.bind(host)).await? {
            let code: String = row.get("failure_code")?;
            let known = codes.entry(row.get("host")?).or_insert_with(|| code.clone());
            // The empty code of a working feed is the least, and so wins.
            *known = code.min(std::mem::take(known));
        }
        Ok(codes.into_values().collect())
    }
}

//! How the feeds of other hosts are doing, which shows whether a failure may be this machine's own.

use std::collections::HashMap;

use crate::Store;
use crate::error::Result;
use crate::sql::sql;

impl Store {
    /// For each host but `host` among the newest active feeds, the error code of one of its feeds. That is empty
    /// if any of them works.
    pub async fn failures_of_other_hosts(&self, host: &str) -> Result<Vec<String>> {
        let select = sql("SELECT host, failure_code FROM
                            (SELECT host, failure_code, paused, scanned_at FROM feeds ORDER BY no DESC LIMIT 500) AS newest
                          WHERE host <> ? AND host <> '' AND paused = 0 AND scanned_at > 0");
        let mut codes: HashMap<String, String> = HashMap::new();
        for row in self.read().await?.all(select.bind(host)).await? {
            let code: String = row.get("failure_code")?;
            let known = codes.entry(row.get("host")?).or_insert_with(|| code.clone());
            *known = code.min(std::mem::take(known));
        }
        Ok(codes.into_values().collect())
    }
}

//! Finds feeds by their address, and completes the indexes that an earlier release did not have.

use feedmill_model::MaskedUrl;

use crate::addresses::{address_hash, index};
use crate::error::Result;
use crate::feed::failure_code;
use crate::sql::{Statement, sql, tuple};
use crate::{Feed, Transaction};

/// Selects the feeds that have the hash of this address.
pub(crate) fn select_at(url: &MaskedUrl) -> Statement {
    let hash = address_hash(url);
    let select = sql(
        "SELECT * FROM feeds WHERE url_hash = ? UNION ALL SELECT * FROM feeds WHERE moved_hash = ? AND url_hash <> ?",
    );
    select.bind(hash).bind(hash).bind(hash)
}

impl Transaction {
    /// The feeds whose `url` or adopted move is this address.
    pub async fn feeds_at(&mut self, url: &MaskedUrl) -> Result<Vec<Feed>> {
        let Some(address) = url.address() else { return Ok(Vec::new()) };
        let mut feeds = self.read_feeds(select_at(url)).await?;
        // Without its variables, a feed's address is known only by its hash.
        let is_there = |feed: &Feed| {
            [feed.settings.url()]
                .into_iter()
                .chain(feed.moved_to())
                .any(|own| own.address().as_ref() == Some(&address))
        };
        feeds.retain(|feed| feed.unset_variable.is_some() || is_there(feed));
        Ok(feeds)
    }

    /// Indexes the feeds that an earlier release or `copy-db` has stored.
    pub async fn index_feeds(&mut self) -> Result<()> {
        loop {
            let feeds = self.read_feeds(sql("SELECT * FROM feeds WHERE url_hash IS NULL LIMIT 512")).await?;
            if feeds.is_empty() {
                return Ok(());
            }
            index(&mut self.db, &feeds.iter().collect::<Vec<_>>()).await?;
            let failing = feeds.iter().filter(|feed| feed.failure().is_some());
            let codes = failing.map(|feed| tuple![feed.no, failure_code(feed.failure())]).collect();
            let update =
                "UPDATE feeds SET failure_code = v.column2 FROM (VALUES {rows}) AS v WHERE no = v.column1";
            self.db.run_batched(sql(update), codes).await?;
        }
    }
}

//! Finds feeds by their address, and completes the indexes that an earlier release did not have.

use feedmill_model::MaskedUrl;

use crate::addresses::{hash, index};
use crate::error::Result;
use crate::feed::failure_code;
use crate::sql::{Statement, sql, tuple};
use crate::{Feed, Transaction};

/// Selects the feeds that may have this address. One with variables is indexed by the part before them.
pub(crate) fn select_at(url: &MaskedUrl) -> Statement {
    let hashes = url.address_prefixes().unwrap_or_default().map(|prefix| hash(&prefix));
    let select = sql("SELECT * FROM feeds WHERE url_hash IN (?, ?, ?)
                      UNION ALL SELECT * FROM feeds WHERE moved_hash IN (?, ?, ?) AND url_hash NOT IN (?, ?, ?)");
    [hashes; 3].into_iter().flatten().fold(select, Statement::bind)
}

/// Those of the selected feeds that really have the address.
pub(crate) fn still_at(mut feeds: Vec<Feed>, url: &MaskedUrl) -> Vec<Feed> {
    let address = url.address();
    let is_there = |feed: &Feed| {
        feed.moved_to().into_iter().chain([feed.settings.url()]).any(|own| own.address() == address)
    };
    // Without its variables, a feed's address is known only by its hash.
    feeds.retain(|feed| feed.unset_variable.is_some() || is_there(feed));
    feeds
}

impl Transaction {
    /// The feeds whose `url` or adopted move is this address.
    pub async fn feeds_at(&mut self, url: &MaskedUrl) -> Result<Vec<Feed>> {
        if url.address().is_none() {
            return Ok(Vec::new());
        }
        Ok(still_at(self.read_feeds(select_at(url)).await?, url))
    }

    /// Indexes feeds again, since the variables in their addresses may have new values.
    pub async fn index_again(&mut self, feeds: &[&Feed]) -> Result<()> {
        index(&mut self.db, feeds).await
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

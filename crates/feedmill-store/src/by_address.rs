//! Finds feeds by their address, and completes the index that this needs.

use feedmill_model::MaskedUrl;

use crate::addresses::{address_hash, index};
use crate::error::Result;
use crate::sql::sql;
use crate::{Feed, Transaction};

impl Transaction {
    /// The feeds whose `url` or adopted move is this address.
    pub async fn feeds_at(&mut self, url: &MaskedUrl) -> Result<Vec<Feed>> {
        let (Some(address), hash) = (url.address(), address_hash(url)) else { return Ok(Vec::new()) };
        let select = sql(
            "SELECT * FROM feeds WHERE url_hash = ? UNION ALL SELECT * FROM feeds WHERE moved_hash = ? AND url_hash <> ?",
        );
        let mut feeds = self.read_feeds(select.bind(hash).bind(hash).bind(hash)).await?;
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
    pub async fn index_addresses(&mut self) -> Result<()> {
        loop {
            let feeds = self.read_feeds(sql("SELECT * FROM feeds WHERE url_hash IS NULL LIMIT 512")).await?;
            if feeds.is_empty() {
                return Ok(());
            }
            index(&mut self.db, &feeds.iter().collect::<Vec<_>>()).await?;
        }
    }
}

//! Pages of the list of feeds, filtered and searched.

use feedmill_model::{Code, MaskedUrl, Time};
use url::Url;

use crate::by_address::{select_at, still_at};
use crate::error::Result;
use crate::search::fold;
use crate::sql::{Connection, Row, sql};
use crate::{Feed, Store, feed};

/// With this many overdue feeds, walking the ids fills a page sooner than sorting those feeds does.
const MANY_OVERDUE: u64 = 10_000;

/// Which feeds a list shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter<'a> {
    /// Every feed.
    All,
    /// Feeds whose last scan failed.
    Failing,
    /// Those of them that failed with this code, on this host if one is given.
    FailingWith(Code, Option<&'a str>),
    /// Feeds with removals or a scan that is held for approval.
    Held,
    /// Feeds in which no record has changed for `stale_after`.
    Stale,
    /// Paused feeds.
    Paused,
    /// Feeds that were due before this time and are not paused, and are not leased or are waiting for a core.
    Late(Time),
    /// Feeds that are failing, held, stale, or late by this time.
    Attention(Time),
}

impl Filter<'_> {
    fn matches(self, feed: &Feed) -> bool {
        match self {
            Filter::All => true,
            Filter::Failing => feed.failure().is_some(),
            Filter::FailingWith(code, host) => {
                feed.failure().is_some_and(|error| error.code == code)
                    && host.is_none_or(|host| host == feed.host)
            }
            Filter::Held => feed.state.hold.is_some() || feed.state.scan_hold.is_some(),
            Filter::Stale => feed.state.stale,
            Filter::Paused => feed.paused,
            Filter::Late(time) => {
                !feed.paused
                    && (!feed.is_leased || feed.is_waiting)
                    && feed.due_at.is_some_and(|due_at| due_at < time)
            }
            Filter::Attention(late) => Filter::attention(late).iter().any(|filter| filter.matches(feed)),
        }
    }

    fn attention(late: Time) -> [Filter<'static>; 4] {
        [Filter::Failing, Filter::Held, Filter::Stale, Filter::Late(late)]
    }
}

impl Store {
    /// A page of feeds in the order of their ids, starting after the id `after`.
    ///
    /// `search` matches any part of the id or the host, in any letter case. A URL matches the feeds at that address,
    /// or those of its host if there are none.
    pub async fn feeds(
        &self,
        filter: Filter<'_>,
        search: &str,
        after: &str,
        limit: u64,
    ) -> Result<Vec<Feed>> {
        let mut db = self.read().await?;
        let mut feeds = at_address(&mut db, search).await?;
        if feeds.is_empty() {
            let url = Url::parse(search).ok();
            let text = fold(url.as_ref().and_then(Url::host_str).unwrap_or(search));
            let filters =
                if let Filter::Attention(late) = filter { &Filter::attention(late)[..] } else { &[filter] };
            let mut rows = Vec::new();
            for filter in filters {
                rows.extend(page(&mut db, *filter, &text, after, limit).await?);
            }
            feeds = feed::from_rows(&mut db, &rows).await?;
        } else {
            feeds.retain(|feed| feed.id() > after && filter.matches(feed));
        }
        feeds.sort_by(|a, b| a.id().cmp(b.id()));
        feeds.dedup_by_key(|feed| feed.no);
        feeds.truncate(limit as usize);
        Ok(feeds)
    }
}

/// The feeds at the address that was typed, if it is one. A browser's address bar leaves the scheme out.
async fn at_address(db: &mut Connection, typed: &str) -> Result<Vec<Feed>> {
    let url =
        MaskedUrl::from(if typed.contains("://") { typed.to_owned() } else { format!("http://{typed}") });
    if !typed.contains('/') || url.address().is_none() {
        return Ok(Vec::new());
    }
    let rows = db.all(select_at(&url)).await?;
    Ok(still_at(feed::from_rows(db, &rows).await?, &url))
}

/// The first rows that one condition selects and whose search text has `text`, in no order.
async fn page(
    db: &mut Connection,
    filter: Filter<'_>,
    text: &str,
    after: &str,
    limit: u64,
) -> Result<Vec<Row>> {
    // The inner query reads only indexes where it can. `id || ''` keeps a planner from walking the ids of all feeds.
    macro_rules! select {
        ($condition:literal, $id:literal) => {
            sql(concat!(
                "SELECT * FROM feeds WHERE id IN (SELECT id FROM feeds WHERE ", $condition, " AND ", $id, " > ?
                   AND (? = '' OR EXISTS (SELECT 1 FROM search WHERE search.id = feeds.id AND {position}(text, ?) > 0))
                 ORDER BY ", $id, " LIMIT ?)"
            ))
        };
    }
    let select = match filter {
        Filter::All if !text.is_empty() => sql("SELECT * FROM feeds WHERE id IN (
            SELECT id FROM search WHERE id > ? AND ? <> '' AND {position}(text, ?) > 0 ORDER BY id LIMIT ?)"),
        Filter::All => select!("TRUE", "id"),
        Filter::Failing => select!("failing > 0", "id"),
        Filter::FailingWith(code, None) => {
            select!("failing > 0 AND failure_code = ?", "id || ''").bind(code.as_str())
        }
        Filter::FailingWith(code, Some(host)) => {
            select!("failing > 0 AND failure_code = ? AND host = ?", "id")
                .bind(code.as_str())
                .bind(host.replace('\0', ""))
        }
        Filter::Held => select!("held > 0", "id"),
        Filter::Stale => select!("stale > 0", "id"),
        Filter::Paused => select!("paused > 0", "id"),
        Filter::Late(time) | Filter::Attention(time) => {
            let overdue = sql("SELECT COUNT(*) AS feeds FROM (
                                 SELECT no FROM feeds WHERE due_at < ? AND paused = 0 LIMIT ?) AS overdue");
            match db.one(overdue.bind(time).bind(MANY_OVERDUE)).await?.count("feeds")? {
                MANY_OVERDUE => {
                    select!("due_at + 0 < ? AND paused + 0 = 0 AND (lease IS NULL OR waiting = 1)", "id")
                }
                _ => select!("due_at < ? AND paused = 0 AND (lease IS NULL OR waiting = 1)", "id || ''"),
            }
            .bind(time)
        }
    };
    db.all(select.bind(after.replace('\0', "")).bind(text).bind(text).bind(limit)).await
}

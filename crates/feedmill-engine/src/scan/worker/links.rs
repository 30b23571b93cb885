//! Follows up the links of a feed that has been read: its hub, and whether another feed is the same show.

use feedmill_model::{Error, Event, FeedLinks, HubLink, MaskedUrl, Redactor, Settings};
use feedmill_store::{Feed, Lease, Links, NewOutboxRow, Origin};

use super::shared::Worker;
use crate::scan::snapshot::Changes;

/// A longer link is not stored.
const MAX_LINK_BYTES: usize = 2048;

impl Worker {
    /// Puts the feed's links in `changes` if they are new. Those in the reply's `headers` override those in its body.
    pub(super) async fn note_links(
        &self,
        lease: &mut Lease,
        headers: Option<Box<FeedLinks>>,
        changes: &mut Changes,
    ) -> Result<(), Error> {
        // A scan that is held says nothing about the feed.
        if changes.report.verdict.hold().is_some() {
            return Ok(());
        }
        let store = self.scans.node().store();
        let Lease { feed, reading: Some(reading), .. } = lease else { return Ok(()) };
        let links = links(&feed.settings, std::mem::take(&mut changes.report.links), headers.map(|it| *it));
        let digest = links.digest(store.seed());
        let are_new = std::mem::replace(&mut reading.links, digest) != digest;
        if let Some(guid) = &links.guid
            && feed.origin != Origin::Unlisted
            && (are_new || changes.report.info.is_some())
        {
            changes.duplicate_of = store.feeds().claim_guid(feed.no, guid).await?;
        }
        changes.links = are_new.then_some(links);
        Ok(())
    }

    /// Names in each `feed.moved` the feed that already has the new address.
    pub(super) async fn name_duplicates(&self, feed: &Feed, rows: &mut [NewOutboxRow]) -> Result<(), Error> {
        for row in rows {
            if let Event::FeedMoved { url, duplicate_of, .. } = &mut row.message.event {
                *duplicate_of = self.scans.node().store().feeds().other_at(feed.no, url).await?;
            }
        }
        Ok(())
    }
}

fn links(settings: &Settings, body: FeedLinks, headers: Option<FeedLinks>) -> Links {
    let FeedLinks { own, hub, guid } = body;
    let (hub, topic) = match headers {
        Some(headers) => (headers.hub, headers.own.or(own.clone())),
        None => (hub, own.clone()),
    };
    // The specification demands a `self` link, but a hub knows a feed that lacks one by its address.
    let topic = topic.unwrap_or_else(|| settings.url().expose().to_owned());
    let hub = hub.filter(|hub| is_web(hub) && is_web(&topic) && is_public(settings));
    let guid = guid.filter(|guid| is_uuid(guid));
    Links {
        own: own.filter(|own| is_web(own)).map(MaskedUrl::from),
        hub: hub.map(|hub| HubLink { hub, topic }),
        guid,
    }
}

fn is_web(link: &str) -> bool {
    link.len() <= MAX_LINK_BYTES
        && !link.contains(char::is_control)
        && MaskedUrl::from(link).address().is_some_and(|address| address.starts_with("http:"))
}

/// Whether a hub could read the feed too, and learns no secret from its address.
fn is_public(settings: &Settings) -> bool {
    is_web(settings.url().expose())
        && settings.url().template().is_none()
        && !settings.has_credentials()
        && !Redactor::new(&Settings { url: settings.url.clone(), ..Settings::default() }).has_secrets()
}

/// Anything else is a placeholder, which unrelated shows share.
fn is_uuid(guid: &str) -> bool {
    let digits = || guid.trim().chars().filter(|it| *it != '-');
    digits().count() == 32 && digits().all(|it| it.is_ascii_hexdigit()) && digits().any(|it| it != '0')
}

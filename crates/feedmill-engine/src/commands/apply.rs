//! Applies one command within a transaction.

use feedmill_model::{Action, Code, Command, Decision, Error, Settings, Time, Verb};
use feedmill_store::{Origin, Sink, StoredFeed, Task, Transaction, Window};
use serde_json::Value;

use super::audit::audited;
use super::put::{FeedUpserter, patched};
use super::refusals::{Applied, unknown_feed, unknown_url};
use super::remove::remove;
use super::{overrides, supplements};

/// Applies a command. `sink` takes the messages of a feed that has no sink of its own yet.
pub async fn apply(transaction: &mut Transaction, command: &Command, sink: Sink, now: Time) -> Applied {
    let request = command.request.as_ref();
    transaction.traceparent.clone_from(&command.traceparent);
    match command.authorized() {
        Err(error) => Ok(Err(error)),
        Ok(Action::Put(settings)) => {
            let upserter = FeedUpserter::new(&command.principal, Origin::Command, now);
            put(transaction, upserter, (**settings).clone(), request).await
        }
        Ok(Action::Patch(id, patch)) => {
            let Some(feed) = transaction.feed(id).await? else { return Ok(Err(unknown_feed(id))) };
            // A patch from the command line does not list a feed that only `feedmill scan` knows.
            let stays_unlisted = feed.origin == Origin::Unlisted && !command.principal.via.is_remote();
            let origin = if stays_unlisted { Origin::Unlisted } else { Origin::Command };
            let mut upserter = FeedUpserter::new(&command.principal, origin, now);
            upserter.op = "patch";
            match patched(&feed, patch) {
                Ok(settings) => put(transaction, upserter, settings, request).await,
                Err(error) => Ok(Err(error)),
            }
        }
        Ok(Action::Inspect(_)) => {
            Ok(Err(Error::new(Code::Internal, "`inspect` changes nothing, and so is not applied")))
        }
        Ok(Action::ScanUrl(url)) => {
            let feeds = transaction.feeds_at(url).await?;
            // An app may pass on every notice that it hears, so an unknown URL is refused only if it asks for an answer.
            let mut result =
                if feeds.is_empty() && request.is_some() { Err(unknown_url(url)) } else { Ok(()) };
            for feed in &feeds {
                result = result.and(apply_to(transaction, feed, &Verb::Scan, request, sink, now).await?);
            }
            Ok(result)
        }
        Ok(Action::Window { id, feeds, deadline }) => {
            let deadline = deadline.map(|deadline| now + deadline.0);
            transaction
                .open_window(Window { id, feeds: feeds.as_deref(), deadline, request }, now)
                .await
                .map(Ok)
        }
        Ok(Action::On(id, verb)) => match transaction.feed(id).await? {
            Some(feed) => {
                if let Verb::Override(correction) = verb {
                    return overrides::apply(transaction, &feed, correction, command, now).await;
                }
                let applied = apply_to(transaction, &feed, verb, request, sink, now).await?;
                if let Some(done) = audited(&feed, verb).filter(|_| applied.is_ok()) {
                    transaction.audit(done, &command.principal, now).await?;
                }
                Ok(applied)
            }
            None if matches!(verb, Verb::Remove | Verb::RemoveWithRecords) => Ok(Ok(())),
            None => Ok(Err(unknown_feed(id))),
        },
    }
}

/// Stores a feed's settings. If that makes the feed due, its scan answers the command's `request`.
async fn put(
    transaction: &mut Transaction,
    mut upserter: FeedUpserter<'_>,
    settings: Settings,
    request: Option<&Value>,
) -> Applied {
    let id = settings.id().to_owned();
    let result = upserter.put_all(transaction, vec![settings]).await?;
    if request.is_some()
        && upserter.has_made_due()
        && let Some(feed) = transaction.feed(&id).await?.filter(|feed| !feed.paused)
    {
        // If too many requests wait, the settings still stand, and only their answer is left out.
        let _ = transaction.request(&feed, Task::Scan, request).await?;
    }
    Ok(result)
}

pub(super) async fn apply_to(
    transaction: &mut Transaction,
    feed: &StoredFeed,
    verb: &Verb,
    request: Option<&Value>,
    sink: Sink,
    now: Time,
) -> Applied {
    let version = |decision: &Decision| decision.version.map_or(feed.version, |it| it.min(feed.version));
    if matches!(verb, Verb::Remove | Verb::RemoveWithRecords)
        && let Err(error) = supplements::check_removable(transaction, feed).await?
    {
        return Ok(Err(error));
    }
    let (task, keys) = match verb {
        Verb::Pause => return transaction.pause(&[feed.no]).await.map(Ok),
        Verb::Resume => {
            transaction.resume(feed.no, now).await?;
            // What was uploaded meanwhile has not been scanned.
            if !(feed.paused && feed.settings.url().is_upload() && transaction.has_upload(feed.no).await?) {
                return Ok(Ok(()));
            }
            (Task::Scan, None)
        }
        Verb::Remove | Verb::RemoveWithRecords
            if feed.origin == Origin::Config && feed.faults.damage.is_none() =>
        {
            let cause =
                format!("{} is in the config file, which would bring it back as a new feed", feed.id());
            return Ok(Err(
                Error::new(Code::NotAllowed, cause).hint("take it out of the file and reload first")
            ));
        }
        Verb::RemoveWithRecords if feed.reading.head.is_some() => (Task::Empty, None),
        Verb::Remove | Verb::RemoveWithRecords => {
            return remove(transaction, feed, request, sink, now).await.map(Ok);
        }
        Verb::Scan => (Task::Scan, None),
        // The version is fixed now, so that changes held after the command are not approved unseen.
        Verb::Approve(decision) => (Task::Approve(version(decision)), decision.keys.as_deref()),
        Verb::Reject(decision) => (Task::Reject(version(decision)), decision.keys.as_deref()),
        Verb::Override(_) => (Task::Override, None),
        Verb::Resync => (Task::Resync, None),
    };
    if let Some(damage) = &feed.faults.damage {
        return Ok(Err(Error::clone(damage)));
    }
    let requested = transaction.request_for_keys(feed, task, keys, request).await?;
    match task {
        _ if requested.is_err() => Ok(requested),
        Task::Empty => transaction.request(feed, Task::Delete, request).await,
        // A hold from an older release has no stored changes, so only another scan can send them.
        Task::Approve(_) if feed.state.scan_hold.as_ref().is_some_and(|hold| hold.changes.is_none()) => {
            transaction.request(feed, Task::Scan, request).await
        }
        _ => Ok(requested),
    }
}

//! Applies one command within a transaction.

use feedmill_model::{
    Action, Code, Command, Decision, Error, Event, MaskedUrl, Message, Settings, Time, Verb, clip, printable,
    random,
};
use feedmill_store::{Audited, Origin, Sink, StoredFeed, Task, Transaction, Window};
use serde_json::{Value, json};

use super::audit::settings_changed;
use super::inspect::{InspectRequest, inspection_spec};
use super::put::FeedUpserter;
use super::{overrides, supplements};

/// The outer error is the database's, and rolls the whole transaction back. The inner one refuses a single
/// command.
pub type Applied<T = ()> = Result<Result<T, Error>, Error>;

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
            match feed.faults.damage.as_deref().cloned().map_or_else(|| patch.apply(&feed.own_settings), Err)
            {
                Ok(settings) => put(transaction, upserter, settings, request).await,
                Err(error) => Ok(Err(error)),
            }
        }
        Ok(Action::Inspect(_)) => {
            Ok(Err(Error::new(Code::Internal, "`inspect` changes nothing, and so is not applied")))
        }
        Ok(Action::ScanUrl(url)) => {
            let feeds = transaction.feeds_at(url).await?;
            // An app passes on every notice that it hears, and most are about other feeds.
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

/// The ids of the feeds that applying a command would remove: the one that it names, and then its supplements.
pub async fn removed_by(transaction: &mut Transaction, command: &Command) -> Result<Vec<String>, Error> {
    let Ok(Action::On(id, Verb::Remove | Verb::RemoveWithRecords)) = &command.action else {
        return Ok(Vec::new());
    };
    let mut ids = vec![id.clone()];
    if let Some(feed) = transaction.feed(id).await? {
        ids.extend(transaction.supplements_of(feed.no).await?.iter().map(|it| it.id().to_owned()));
    }
    Ok(ids)
}

/// What is left to do once commands from Redis have been committed.
#[derive(Default)]
pub struct FollowUp {
    /// The ids of the feeds that were removed.
    pub removed: Vec<String>,
    /// The inspections to run and answer.
    pub inspections: Vec<InspectRequest>,
}

/// Applies commands from Redis in order, and answers each one that is refused with `command.rejected`.
pub async fn apply_from_app(
    transaction: &mut Transaction,
    commands: Vec<Command>,
    now: Time,
) -> Result<FollowUp, Error> {
    let mut follow_up = FollowUp::default();
    for command in commands {
        let removed = removed_by(transaction, &command).await?;
        let result = match command.authorized() {
            Ok(Action::Inspect(settings)) => {
                transaction.traceparent.clone_from(&command.traceparent);
                let stored = transaction.feed(command.feed.as_deref().unwrap_or_default()).await?;
                let spec = inspection_spec(settings, stored.as_ref(), transaction.defaults());
                spec.map(|spec| {
                    let request = command.request.clone();
                    let traceparent = command.traceparent.clone();
                    follow_up.inspections.push(InspectRequest { spec, request, traceparent })
                })
            }
            _ => apply(transaction, &command, Sink::Redis, now).await?,
        };
        match result {
            Ok(()) => follow_up.removed.extend(removed),
            Err(error) => {
                let cause = printable(&error.message);
                tracing::warn!(code = %error.code, feed = command.feed, "command rejected: {cause}");
                answer(
                    transaction,
                    command.feed.as_deref(),
                    command.request,
                    Event::CommandRejected(error),
                    now,
                )
                .await?;
            }
        }
    }
    Ok(follow_up)
}

/// Stores a feed's settings. If that makes the feed due, its scan answers the command's `request`.
async fn put(
    transaction: &mut Transaction,
    mut upserter: FeedUpserter<'_>,
    settings: Settings,
    request: Option<&Value>,
) -> Applied {
    let id = settings.id().to_owned();
    let result: Result<(), Error> = upserter.put(transaction, vec![settings]).await?.into_iter().collect();
    if request.is_some()
        && upserter.has_made_due()
        && let Some(feed) = transaction.feed(&id).await?.filter(|feed| !feed.paused)
    {
        // If too many requests wait, the settings still stand, and only their answer is left out.
        let _ = transaction.request(&feed, Task::Scan, request).await?;
    }
    Ok(result)
}

/// What the audit log records of a verb, given the feed as it was before. Scans are routine, and an override has
/// an entry of its own.
pub(super) fn audited<'a>(feed: &'a StoredFeed, verb: &Verb) -> Option<Audited<'a>> {
    let (before, after) = match verb {
        Verb::Scan | Verb::Override(_) => return None,
        Verb::Remove => return Some(settings_changed(verb.op(), feed.id(), Some(&feed.own_settings), None)),
        Verb::RemoveWithRecords => {
            let removed = settings_changed(verb.op(), feed.id(), Some(&feed.own_settings), None);
            (removed.before, json!({ "send_removals": true }))
        }
        Verb::Pause | Verb::Resume => {
            (json!({ "paused": feed.paused }), json!({ "paused": *verb == Verb::Pause }))
        }
        Verb::Approve(Decision { version, keys }) | Verb::Reject(Decision { version, keys }) => {
            let [removals, records] = [&feed.state.hold, &feed.state.record_hold]
                .map(|hold| hold.as_ref().map_or(0, |hold| hold.keys));
            let held_scan = feed.state.scan_hold.is_some();
            let mut decided = json!({ "version": version.unwrap_or(feed.version) });
            keys.iter().for_each(|keys| decided["keys"] = json!(keys));
            (json!({ "held_removals": removals, "held_records": records, "held_scan": held_scan }), decided)
        }
        Verb::Resync => (Value::Null, Value::Null),
    };
    Some(Audited { op: verb.op(), feed: Some(feed.id()), before, after })
}

/// Deletes a feed with its supplements, and tells the app.
pub(crate) async fn remove(
    transaction: &mut Transaction,
    feed: &StoredFeed,
    request: Option<&Value>,
    sink: Sink,
    now: Time,
) -> Result<(), Error> {
    for supplement in transaction.supplements_of(feed.no).await? {
        remove_one(transaction, &supplement, None, sink, now).await?;
    }
    remove_one(transaction, feed, request, sink, now).await
}

/// A command that was still waiting for the feed is answered too.
async fn remove_one(
    transaction: &mut Transaction,
    feed: &StoredFeed,
    request: Option<&Value>,
    sink: Sink,
    now: Time,
) -> Result<(), Error> {
    if feed.faults.damage.is_some() {
        transaction.repair(feed, now).await?;
    }
    transaction.detach(feed).await?;
    let removed = transaction.remove(feed.no, now).await?;
    let sink = feed.sink.unwrap_or(sink);
    // No app knows a feed that was only ever printed by `feedmill scan`, so it gets no message.
    if sink != Sink::Redis && feed.origin == Origin::Unlisted {
        return Ok(());
    }
    let message =
        |event| Message::new(event, now, random()).about(feed.id(), removed.version, Some(&feed.settings));
    let error =
        Error::new(Code::UnknownFeed, format!("{} was removed before the command had run", feed.id()))
            .hint("add the feed again if it is still wanted");
    let own_trace = transaction.traceparent.take();
    for (request, traceparent) in removed.unanswered {
        transaction.traceparent = traceparent;
        let rejected = message(Event::CommandRejected(error.clone())).answering(Some(request));
        transaction.add_message(sink, Some(feed.no), rejected).await?;
    }
    transaction.traceparent = own_trace;
    transaction
        .add_message(sink, Some(feed.no), message(Event::FeedRemoved {}).answering(request.cloned()))
        .await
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
        // Format 2 kept nothing of a held scan, so it takes another download to let that through.
        Task::Approve(_) if feed.state.scan_hold.as_ref().is_some_and(|hold| hold.changes.is_none()) => {
            transaction.request(feed, Task::Scan, request).await
        }
        _ => Ok(requested),
    }
}

/// Answers a command of the app's with a message that does not come from a scan.
pub async fn answer(
    transaction: &mut Transaction,
    feed: Option<&str>,
    request: Option<Value>,
    event: Event,
    now: Time,
) -> Result<(), Error> {
    let mut message = Message::new(event, now, random());
    let mut no = None;
    if let Some(id) = feed {
        message = match transaction.feed(id).await? {
            Some(feed) => {
                no = Some(feed.no);
                message.about(id, transaction.take_version(feed.no, now).await?, Some(&feed.settings))
            }
            None => message.about(id, now.0, None),
        };
    }
    transaction.add_message(Sink::Redis, no, message.answering(request)).await
}

fn unknown_url(url: &MaskedUrl) -> Error {
    Error::new(Code::UnknownFeed, format!("no feed has the URL {}", printable(&clip(&url.to_string(), 500))))
        .hint("leave `request` out to have an unknown URL ignored")
}

/// The error for an id that no feed has.
pub fn unknown_feed(id: &str) -> Error {
    Error::new(Code::UnknownFeed, format!("no feed has the id `{id}`"))
        .hint("`feedmill status` lists the feeds of a database; --config or --db chooses it")
}

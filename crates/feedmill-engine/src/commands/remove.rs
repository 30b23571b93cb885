//! Deletes feeds.

use feedmill_model::{Action, Code, Command, Error, Event, Message, Time, Verb, random};
use feedmill_store::{Origin, Sink, StoredFeed, Transaction};
use serde_json::Value;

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

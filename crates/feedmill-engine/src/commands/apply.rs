//! Applies one command within a transaction.

use feedmill_model::{Action, Code, Command, Error, Event, Message, Time, Verb, printable, random};
use feedmill_store::{Feed, Origin, Sink, Task, Transaction, Window};
use serde_json::Value;

use super::put::{Actor, FeedUpserter};

/// The outer error is the database's, and rolls the whole transaction back. The inner one refuses a single
/// command.
pub type Applied<T = ()> = Result<Result<T, Error>, Error>;

/// Applies a command. `sink` takes the messages of a feed that has no sink of its own yet.
pub async fn apply(
    transaction: &mut Transaction,
    command: &Command,
    actor: Actor,
    sink: Sink,
    now: Time,
) -> Applied {
    let request = command.request.as_ref();
    match &command.action {
        Err(error) => Ok(Err(error.clone())),
        Ok(Action::Put(settings)) => {
            let results = FeedUpserter::new(actor, now).put(transaction, vec![(**settings).clone()]).await?;
            Ok(results.into_iter().collect())
        }
        Ok(Action::Window { id, feeds, deadline }) => {
            let deadline = deadline.map(|deadline| now + deadline.0);
            transaction
                .open_window(Window { id, feeds: feeds.as_deref(), deadline, request }, now)
                .await
                .map(Ok)
        }
        Ok(Action::On(id, verb)) => match transaction.feed(id).await? {
            Some(feed) => apply_to(transaction, &feed, *verb, request, sink, now).await,
            None if *verb == Verb::Remove => Ok(Ok(())),
            None => Ok(Err(unknown_feed(id))),
        },
    }
}

/// Applies commands from Redis in order, and answers each one that is refused with `command.rejected`.
/// Returns the ids of the feeds that were removed.
pub async fn apply_from_app(
    transaction: &mut Transaction,
    commands: Vec<Command>,
    now: Time,
) -> Result<Vec<String>, Error> {
    let mut removed = Vec::new();
    for command in commands {
        match (apply(transaction, &command, Actor::App, Sink::Redis, now).await?, &command.action) {
            (Ok(()), Ok(Action::On(feed, Verb::Remove))) => removed.push(feed.clone()),
            (Ok(()), _) => {}
            (Err(error), _) => {
                let cause = printable(&error.message);
                tracing::warn!(code = %error.code, feed = command.feed, "command rejected: {cause}");
                reject(transaction, &command, error, now).await?;
            }
        }
    }
    Ok(removed)
}

async fn apply_to(
    transaction: &mut Transaction,
    feed: &Feed,
    verb: Verb,
    request: Option<&Value>,
    sink: Sink,
    now: Time,
) -> Applied {
    let task = match verb {
        Verb::Pause => return transaction.pause(feed.no).await.map(Ok),
        Verb::Resume => return transaction.resume(feed.no, now).await.map(Ok),
        Verb::Remove if feed.origin == Origin::Config && feed.damage.is_none() => {
            let cause =
                format!("{} is in the config file, which would bring it back as a new feed", feed.id());
            return Ok(Err(
                Error::new(Code::NotAllowed, cause).hint("take it out of the file and reload first")
            ));
        }
        Verb::Remove => {
            if feed.damage.is_some() {
                transaction.repair(feed, now).await?;
            }
            let version = transaction.remove(feed.no, now).await?;
            let sink = feed.sink.unwrap_or(sink);
            // No app knows a feed that was only ever printed by `feedmill scan`, so it gets no message.
            if sink == Sink::Redis || feed.origin != Origin::Unlisted {
                let message = Message::new(Event::FeedRemoved {}, now, random());
                let message = message.about(feed.id(), version, feed.settings.meta.as_ref());
                transaction.add_message(sink, Some(feed.no), message.answering(request.cloned())).await?;
            }
            return Ok(Ok(()));
        }
        Verb::Scan => Task::Scan,
        // The version is fixed now, so that removals held after the command are not approved unseen.
        Verb::Approve(version) => Task::Approve(version.unwrap_or(feed.version)),
        Verb::Resync => Task::Resync,
    };
    match &feed.damage {
        Some(damage) => Ok(Err(damage.clone())),
        None => transaction.request(feed, task, request).await,
    }
}

/// Tells the app that its command was refused.
async fn reject(
    transaction: &mut Transaction,
    command: &Command,
    error: Error,
    now: Time,
) -> Result<(), Error> {
    let mut message = Message::new(Event::CommandRejected(error), now, random());
    let mut no = None;
    if let Some(id) = &command.feed {
        message = match transaction.feed(id).await? {
            Some(feed) => {
                no = Some(feed.no);
                message.about(id, transaction.take_version(feed.no, now).await?, feed.settings.meta.as_ref())
            }
            None => message.about(id, now.0, None),
        };
    }
    transaction.add_message(Sink::Redis, no, message.answering(command.request.clone())).await
}

/// The error for an id that no feed has.
pub fn unknown_feed(id: &str) -> Error {
    Error::new(Code::UnknownFeed, format!("no feed has the id `{id}`"))
        .hint("`feedmill status` lists the feeds of a database; --config or --db chooses it")
}

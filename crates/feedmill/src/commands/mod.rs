//! Applying commands, whether they come from Redis, the HTTP API or the command line.

mod put;
mod sync;

use feedmill_model::{Action, Code, Command, Error, Event, Message, Time, Verb};
use feedmill_store::{Feed, Origin, Sink, Task, Transaction, Window};
use serde_json::Value;

pub use self::put::{Putter, Sender, check};
pub use self::sync::{sync, transaction_with_defaults};

/// The outer error is the database's, and undoes the whole edit. The inner one refuses a single command.
pub type Applied<T = ()> = Result<Result<T, Error>, Error>;

/// Applies a command within `edit`. `sink` takes the messages that belong to no feed.
pub async fn apply(transaction: &mut Transaction, command: &Command, sender: Sender, sink: Sink) -> Applied {
    let (now, request) = (Time::now(), command.request.as_ref());
    match &command.action {
        Err(error) => Ok(Err(error.clone())),
        Ok(Action::Put(settings)) => {
            let results = Putter::new(sender, now).put(transaction, vec![(**settings).clone()]).await?;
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
            Some(feed) => apply_to(transaction, &feed, *verb, request, sink).await,
            None if *verb == Verb::Remove => Ok(Ok(())),
            None => Ok(Err(unknown_feed(id))),
        },
    }
}

async fn apply_to(
    transaction: &mut Transaction,
    feed: &Feed,
    verb: Verb,
    request: Option<&Value>,
    sink: Sink,
) -> Applied {
    let now = Time::now();
    let task = match verb {
        Verb::Pause => return transaction.pause(feed.no).await.map(Ok),
        Verb::Resume => return transaction.resume(feed.no, now).await.map(Ok),
        Verb::Remove if feed.origin == Origin::Config => {
            let cause =
                format!("{} is in the config file, which would bring it back as a new feed", feed.id());
            return Ok(Err(
                Error::new(Code::NotAllowed, cause).hint("take it out of the file and reload first")
            ));
        }
        Verb::Remove => {
            let version = transaction.remove(feed.no, now).await?;
            let sink = feed.sink.unwrap_or(sink);
            // A feed that only ever printed to a terminal has nobody to tell.
            if sink == Sink::Redis || feed.origin != Origin::Unlisted {
                let message = Message::new(Event::FeedRemoved {}, now);
                let message = message.about(feed.id(), version, feed.settings.meta.as_ref());
                transaction.post(sink, Some(feed.no), message.answering(request.cloned())).await?;
            }
            return Ok(Ok(()));
        }
        Verb::Scan => Task::Scan,
        // Fixed now, so that removals held between the command and its turn are not approved unseen.
        Verb::Approve(version) => Task::Approve(version.unwrap_or(feed.version)),
        Verb::Resync => Task::Resync,
    };
    transaction.request(feed, task, request).await.map(|_| Ok(()))
}

/// Tells the app that its command was refused.
pub async fn reject(
    transaction: &mut Transaction,
    command: &Command,
    error: Error,
    sink: Sink,
) -> Result<(), Error> {
    let now = Time::now();
    let mut message = Message::new(Event::CommandRejected(error), now);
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
    transaction.post(sink, no, message.answering(command.request.clone())).await
}

pub fn unknown_feed(id: &str) -> Error {
    Error::new(Code::UnknownFeed, format!("no feed has the id `{id}`"))
        .hint("`feedmill status` lists the feeds of a database; --config or --db chooses it")
}

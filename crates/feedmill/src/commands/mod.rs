//! Applying commands, whether they come from Redis, the HTTP API or the command line.

mod put;
mod sync;

use feedmill_model::{Action, Code, Command, Event, Failure, Message, Time, Verb};
use feedmill_store::{Edit, Feed, Origin, Sink, Task, Window};
use serde_json::Value;

pub use self::put::{Putter, Sender, check};
pub use self::sync::{edit_with_defaults, sync};

/// The outer error is the database's, and undoes the whole edit. The inner one refuses a single command.
pub type Applied<T = ()> = Result<Result<T, Failure>, Failure>;

/// Applies a command within `edit`. `sink` takes the messages that belong to no feed.
pub async fn apply(edit: &mut Edit, command: &Command, sender: Sender, sink: Sink) -> Applied {
    let (now, request) = (Time::now(), command.request.as_ref());
    match &command.action {
        Err(failure) => Ok(Err(failure.clone())),
        Ok(Action::Put(settings)) => {
            let results = Putter::new(sender, now).put(edit, vec![(**settings).clone()]).await?;
            Ok(results.into_iter().collect())
        }
        Ok(Action::Window { id, feeds, deadline }) => {
            let deadline = deadline.map(|deadline| now + deadline.0);
            edit.open_window(Window { id, feeds: feeds.as_deref(), deadline, request }, now).await.map(Ok)
        }
        Ok(Action::On(id, verb)) => match edit.feed(id).await? {
            Some(feed) => apply_to(edit, &feed, *verb, request, sink).await,
            None if *verb == Verb::Remove => Ok(Ok(())),
            None => Ok(Err(unknown_feed(id))),
        },
    }
}

async fn apply_to(edit: &mut Edit, feed: &Feed, verb: Verb, request: Option<&Value>, sink: Sink) -> Applied {
    let now = Time::now();
    let task = match verb {
        Verb::Pause => return edit.pause(feed.no).await.map(Ok),
        Verb::Resume => return edit.resume(feed.no, now).await.map(Ok),
        Verb::Remove if feed.origin == Origin::Config => {
            let cause =
                format!("{} is in the config file, which would bring it back as a new feed", feed.id());
            return Ok(Err(
                Failure::new(Code::NotAllowed, cause).hint("take it out of the file and reload first")
            ));
        }
        Verb::Remove => {
            let version = edit.remove(feed.no, now).await?;
            let sink = feed.sink.unwrap_or(sink);
            // A feed that only ever printed to a terminal has nobody to tell.
            if sink == Sink::Redis || feed.origin != Origin::Unlisted {
                let message = Message::new(Event::FeedRemoved {}, now);
                let message = message.about(feed.id(), version, feed.settings.meta.as_ref());
                edit.post(sink, Some(feed.no), message.answering(request.cloned())).await?;
            }
            return Ok(Ok(()));
        }
        Verb::Scan => Task::Scan,
        // Fixed now, so that removals held between the command and its turn are not approved unseen.
        Verb::Approve(version) => Task::Approve(version.unwrap_or(feed.version)),
        Verb::Resync => Task::Resync,
    };
    edit.request(feed, task, request).await.map(|_| Ok(()))
}

/// Tells the app that its command was refused.
pub async fn reject(edit: &mut Edit, command: &Command, failure: Failure, sink: Sink) -> Result<(), Failure> {
    let now = Time::now();
    let mut message = Message::new(Event::CommandRejected(failure), now);
    let mut no = None;
    if let Some(id) = &command.feed {
        message = match edit.feed(id).await? {
            Some(feed) => {
                no = Some(feed.no);
                message.about(id, edit.take_version(feed.no, now).await?, feed.settings.meta.as_ref())
            }
            None => message.about(id, now.0, None),
        };
    }
    edit.post(sink, no, message.answering(command.request.clone())).await
}

pub fn unknown_feed(id: &str) -> Failure {
    Failure::new(Code::UnknownFeed, format!("no feed has the id `{id}`"))
        .hint("`feedmill status` lists the feeds of a database; --config or --db chooses it")
}

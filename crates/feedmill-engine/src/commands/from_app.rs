//! Applies the commands that the app sends through Redis, whose answers are messages.

use feedmill_model::{Action, Command, Error, Event, Message, Time, printable, random};
use feedmill_store::{Sink, Transaction};
use serde_json::Value;

use super::apply::apply;
use super::inspect::{InspectRequest, inspection_spec};
use super::remove::removed_by;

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

//! Checks a feed's `primary` and `join`, and keeps the primaries in line with them.

use feedmill_diff::ReadSpec;
use feedmill_model::{Code, Error, Event, Fix, Message, Settings, Time, hint, random};
use feedmill_store::{Origin, Sink, StoredFeed, Task, Transaction};
use serde_json::Value;

use super::refusals::Applied;

/// The primary that these settings name, if it can take the feed as a supplement.
pub async fn primary_of(transaction: &mut Transaction, settings: &Settings) -> Applied<StoredFeed> {
    let id = settings.id();
    let name = settings.primary.as_deref().unwrap_or_default();
    let wrong = |cause: String, hint: &str| {
        Ok(Err(Error::bad_setting("primary", &cause, hint).at(format!("the feed {id}"))))
    };
    if name == id {
        return wrong(
            "a feed cannot supplement itself".to_owned(),
            "name the feed that has the whole records",
        );
    }
    let Some(primary) = transaction.feed(name).await? else {
        return wrong(
            format!("no feed has the id `{name}`"),
            "add the primary first; `feedmill status` lists the feeds",
        );
    };
    if let Some(other) = &primary.settings.primary {
        return wrong(format!("{name} is a supplement itself"), &format!("name its primary, {other}"));
    }
    if let Some(feed) = transaction.feed(id).await?
        && let Some(own) = transaction.supplements_of(feed.no).await?.first()
    {
        return wrong(
            format!("{id} is the primary of {}, and a supplement cannot be one", own.id()),
            "change that feed first",
        );
    }
    Ok(check_fields(settings, &primary.settings)
        .map(|()| primary)
        .map_err(|error| error.at(format!("the feed {id}"))))
}

fn check_fields(settings: &Settings, primary: &Settings) -> Result<(), Error> {
    if primary.has_product_shape() && settings.shape.is_none() {
        let cause = format!("{} has the product shape, whose fields its supplement needs too", primary.id());
        let [product, none] = ["product", "none"].map(|shape| Fix::new("shape", shape));
        let hint =
            hint!("set {product}, or {none} to add the supplement's fields as they are", product, none);
        return Err(Error::bad_setting("shape", &cause, hint));
    }
    let Some((join, read)) = settings.join.as_ref().zip(ReadSpec::resolve(primary).ok()) else {
        return Ok(());
    };
    read.shape().corrected(join, &Value::Null).map(drop).map_err(|error| {
        Error::bad_setting(
            "join",
            &format!("the records of {} have no field `{join}`", primary.id()),
            error.hint.unwrap_or_default(),
        )
    })
}

/// Gives a stored supplement to its primary, which then gets the records that it has. `had_primary` says whether it was
/// a supplement before.
pub async fn attach(
    transaction: &mut Transaction,
    feed: &StoredFeed,
    primary: &StoredFeed,
    had_primary: bool,
    now: Time,
) -> Result<(), Error> {
    if !transaction.attach(feed, primary.no).await? || feed.reading.head.is_none() {
        return Ok(());
    }
    let sink = feed.sink.unwrap_or(Sink::Stdout);
    // The app has the feed's records under its own id, and nothing keeps those up to date any more.
    if !had_primary && (sink == Sink::Redis || feed.origin != Origin::Unlisted) {
        let version = transaction.take_version(feed.no, now).await?;
        let message = Message::new(Event::FeedUnlisted {}, now, random()).about(
            feed.id(),
            version,
            Some(&feed.settings),
        );
        transaction.add_message(sink, Some(feed.no), message).await?;
    }
    transaction.request(feed, Task::Resync, None).await?
}

/// Takes a feed that is no supplement any more from its primary. Its records then go to the app.
pub async fn detach(transaction: &mut Transaction, feed: &StoredFeed) -> Result<(), Error> {
    transaction.detach(feed).await?;
    if feed.reading.head.is_some() { transaction.request(feed, Task::Resync, None).await? } else { Ok(()) }
}

/// Fails if a supplement of the feed is in the config file, which would then name a primary that is gone.
pub async fn check_removable(transaction: &mut Transaction, feed: &StoredFeed) -> Applied {
    let supplements = transaction.supplements_of(feed.no).await?;
    Ok(supplements.iter().find(|it| it.origin == Origin::Config).map_or(Ok(()), |listed| {
        let cause = format!("{} would be removed with its primary, and is in the config file", listed.id());
        Err(Error::new(Code::NotAllowed, cause).hint("take it out of the file and reload first"))
    }))
}

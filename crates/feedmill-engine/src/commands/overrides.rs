//! Checks and stores an override.

use feedmill_diff::{MAX_KEY_BYTES, ReadSpec};
use feedmill_model::{Code, Command, Error, Override, Size, Time};
use feedmill_store::{Audited, StoredFeed, Task, Transaction};
use serde_json::json;

use super::refusals::Applied;
use crate::spec::first_error;

/// The most JSON in an override, which is stored, audited and listed whole.
const MAX_OVERRIDE_BYTES: usize = 256 << 10;

/// Sets or clears an override, and asks for its merge.
pub async fn apply(
    transaction: &mut Transaction,
    feed: &StoredFeed,
    typed: &Override,
    command: &Command,
    now: Time,
) -> Applied {
    let request = command.request.as_ref();
    let correction = match checked(feed, typed, now) {
        Ok(correction) => correction,
        Err(error) => return Ok(Err(error)),
    };
    if let Err(error) = transaction.request(feed, Task::Override, request).await? {
        return Ok(Err(error));
    }
    let by = &command.principal;
    let before =
        json!(transaction.set_override(feed.no, &correction, (by.actor.as_deref(), request), now).await?);
    let after = if correction.is_clearing() {
        json!({ "key": correction.key, "clear": true })
    } else {
        json!(correction)
    };
    transaction.audit(Audited { op: "override", feed: Some(feed.id()), before, after }, by, now).await.map(Ok)
}

/// The override with its values in the form that the feed's records have.
fn checked(feed: &StoredFeed, typed: &Override, now: Time) -> Result<Override, Error> {
    let refuse = |cause: String, hint: &str| Err(Error::new(Code::BadCommand, cause).hint(hint));
    let id = feed.id();
    if let Some(damage) = &feed.faults.damage {
        return Err(Error::clone(damage));
    }
    if let Some(primary) = &feed.settings.primary {
        return refuse(format!("{id} is a supplement"), &format!("override the record of {primary}"));
    }
    let Some(identity) = &feed.reading.identity else {
        return refuse(format!("{id} has no records yet"), "scan it first");
    };
    if typed.key.is_empty() || typed.key.len() > MAX_KEY_BYTES || typed.key.contains('\0') {
        return refuse(
            format!("a key has 1 to {MAX_KEY_BYTES} bytes, and no NUL"),
            "give it as `feedmill export` does",
        );
    }
    if json!(typed).to_string().len() > MAX_OVERRIDE_BYTES {
        return refuse(
            format!("the override is larger than {}", Size(MAX_OVERRIDE_BYTES as u64)),
            "use a supplement",
        );
    }
    if let Some(until) = typed.until.filter(|until| *until <= now) {
        return refuse(format!("`until` is {until}, which has passed"), "give a later time, or none");
    }
    let read = ReadSpec::resolve(&feed.settings).map_err(first_error)?;
    let key_fields = if read.shape().is_product { &["id".to_owned()][..] } else { &identity.key };
    let mut correction = Override { set: Default::default(), ..typed.clone() };
    for (name, value) in &typed.set {
        let (name, value) = read.shape().corrected(name, value)?;
        if key_fields.iter().any(|field| field.to_lowercase() == name.to_lowercase()) {
            return refuse(format!("`{name}` holds the record's key"), "hide the record instead");
        }
        correction.set.insert(name, value);
    }
    let amount = |name: &str| correction.set.get(name)?.as_str()?.parse::<f64>().ok();
    if read.shape().is_product
        && amount("sale_price").zip(amount("price")).is_some_and(|(sale, price)| sale >= price)
    {
        return refuse("`sale_price` is not below `price`".to_owned(), "set it to null to end the sale");
    }
    Ok(correction)
}

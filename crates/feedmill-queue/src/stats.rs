//! The hash that tells the app how each feed's last scan went.

use feedmill_model::{Code, FeedStats};
use redis::Cmd;

use crate::keys::Keys;

/// The hash's key, and the command that writes it.
pub fn command(keys: &Keys, feed: &FeedStats) -> (String, Cmd) {
    let key = keys.stats(&feed.feed);
    // Reserve space for every field, so that the command's buffers are allocated once.
    let mut command = Cmd::with_capacity(32, 320);
    command.arg("HSET").arg(&key);
    command.arg("outcome").arg(feed.outcome.as_str());
    command.arg("at").arg(feed.at.to_string());
    command.arg("code").arg(feed.code.map_or("", Code::as_str));
    for (name, value) in feed.stats.fields() {
        command.arg(name).arg(value);
    }
    (key, command)
}

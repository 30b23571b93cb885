//! How a command is refused, and the refusals that several commands share.

use feedmill_model::{Code, Error, MaskedUrl, Settings, clip, printable};

/// The outer error is the database's, and rolls the whole transaction back. The inner one refuses a single
/// command.
pub type Applied<T = ()> = Result<Result<T, Error>, Error>;

/// The error for an id that no feed has.
pub fn unknown_feed(id: &str) -> Error {
    Error::new(Code::UnknownFeed, format!("no feed has the id `{id}`"))
        .hint("`feedmill status` lists the feeds of a database; --config or --db chooses it")
}

pub fn unknown_url(url: &MaskedUrl) -> Error {
    Error::new(Code::UnknownFeed, format!("no feed has the URL {}", printable(&clip(&url.to_string(), 500))))
        .hint("leave `request` out to have an unknown URL ignored")
}

/// Fails if these settings name something on the daemon's own machine or network, which an app's command may not do.
pub fn refuse_local_resources(own: &Settings) -> Result<(), Error> {
    let Some(what) = local_resource(own) else { return Ok(()) };
    let cause = format!("a feed from a command cannot name {what}");
    Err(Error::new(Code::NotAllowed, cause).hint("put the feed in the config file"))
}

fn local_resource(own: &Settings) -> Option<&'static str> {
    let mut names_variable = false;
    own.clone().visit_secrets(|_, value| {
        // A patch keeps stored secrets, whose references have been replaced by their values.
        names_variable |= value.template().is_some() || has_reference(value.expose());
    });
    if names_variable {
        Some("an environment variable")
    } else if own.urls().any(|url| url.is_local() || url.expose().starts_with("file:")) {
        Some("a local file")
    } else {
        own.proxy.as_ref().map(|_| "a proxy")
    }
}

/// Nothing in a command is ever expanded, so this only catches a mistake. A password may well have `${b}` in it.
fn has_reference(text: &str) -> bool {
    let is_variable =
        |name: &str| name.len() > 2 && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    text.split("${").skip(1).filter_map(|rest| rest.split_once('}')).any(|(name, _)| is_variable(name))
}

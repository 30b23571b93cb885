//! What a SOURCE on the command line stands for.

use std::path::Path;

use feedmill_engine::FeedSpec;

use feedmill_engine::scan::unset_variable;
use feedmill_model::{Author, Code, Defaults, Error, MaskedUrl, Settings};
use feedmill_store::{Faults, Feed, Origin, Store, StoredFeed};
use twox_hash::XxHash3_64;

use super::exit::Errors;
use crate::config::Config;

const STDIN: &str = "-";

/// The feed that a command line names.
pub struct NamedFeed {
    /// The flags, over the settings of the feed if its id was given.
    pub own: Settings,
    /// Those settings with the defaults, resolved.
    pub spec: FeedSpec,
    /// The feed's origin, if it is a listed feed and the command line changes none of its settings.
    pub listed: Option<Origin>,
    /// Whether a person chose the URL, which may then be private.
    pub is_typed: bool,
    /// Whether the URL comes from the config file or the database, and not from this command line.
    pub has_stored_url: bool,
    /// The database, if there is one yet.
    pub store: Option<Store>,
}

/// Finds the feed for a command that only looks.
pub async fn resolve(config: &Config, source: Option<String>, flags: Settings) -> Result<NamedFeed, Errors> {
    resolve_in(Store::open_existing(&config.database).await?, config, source, flags).await
}

/// Finds the feed for a command that writes, and migrates an older database.
pub async fn resolve_to_change(
    config: &Config,
    source: Option<String>,
    flags: Settings,
) -> Result<NamedFeed, Errors> {
    resolve_in(Store::open_existing_to_change(&config.database).await?, config, source, flags).await
}

async fn resolve_in(
    store: Option<Store>,
    config: &Config,
    source: Option<String>,
    flags: Settings,
) -> Result<NamedFeed, Errors> {
    let known = async |id: &str| -> Result<Option<(Settings, Origin)>, Error> {
        Ok(match (config.feeds.find(id), &store) {
            (Some(own), _) => Some((own, Origin::Config)),
            (None, Some(store)) => match store.feeds().find(id).await? {
                // A source that is typed with the id replaces the damaged settings.
                Some(StoredFeed {
                    feed: Feed { faults: Faults { damage: Some(damage), .. }, .. }, ..
                }) if source.as_deref() == Some(id) => {
                    return Err(*damage);
                }
                Some(StoredFeed {
                    feed: Feed { faults: Faults { unset_variable: Some(cause), .. }, .. },
                    ..
                }) => return Err(unset_variable(id, &cause)),
                feed => feed.map(|feed| (feed.own_settings, feed.feed.origin)),
            },
            (None, None) => None,
        })
    };
    let by_id = match &source {
        Some(id) if flags.id.is_none() && id != STDIN => known(id).await?,
        _ => None,
    };
    let is_typed =
        flags.url.is_some() || by_id.as_ref().is_none_or(|(_, origin)| *origin == Origin::Unlisted);
    let has_stored_url = flags.url.is_none() && by_id.is_some();
    let (mut own, stored) = match by_id {
        Some((stored, origin)) => (over(&located(flags), &stored)?, Some((stored, origin))),
        None => {
            let own = named(located(Settings {
                url: source.clone().map(MaskedUrl::from).or(flags.url.clone()),
                ..flags
            }));
            // A listed feed's settings still apply to another source, so that a trial run shows real changes.
            match known(own.id()).await?.filter(|(_, origin)| *origin != Origin::Unlisted) {
                Some((stored, origin)) => (over(&own, &stored)?, Some((stored, origin))),
                None => (existing(own)?, None),
            }
        }
    };
    let has_url_of_file =
        stored.as_ref().is_some_and(|(stored, origin)| *origin == Origin::Config && stored.url == own.url);
    let author = if has_url_of_file { Author::ConfigFile } else { Author::Command };
    let listed = stored
        .filter(|(stored, origin)| *stored == own && *origin != Origin::Unlisted)
        .map(|(_, origin)| origin);

    // A file's defaults are the database's too. Those from variables alone stay with this one feed.
    let defaults = match (&config.sources.file, &store) {
        (Some(_), _) => config.defaults.clone(),
        (None, Some(store)) => store.feeds().defaults().await?,
        (None, None) => Defaults::default(),
    };
    if config.sources.file.is_none() && listed.is_none() {
        if let Some((stored, _)) = known(own.id()).await?.filter(|(stored, _)| stored.has_credentials()) {
            check_not_forgotten(&config.defaults, &own, &stored)?;
        }
        own = config.defaults.apply_known(own, author);
    }
    let spec = FeedSpec::resolve(defaults.apply(own.clone(), author)?).map_err(Errors)?;
    Ok(NamedFeed { own, spec, listed, is_typed, has_stored_url, store })
}

/// Fails if a feed that was scanned with the credentials of `FEEDMILL_DEFAULTS_` variables would now go without them.
fn check_not_forgotten(variables: &Defaults, own: &Settings, stored: &Settings) -> Result<(), Error> {
    if variables.tables_that_forget(own, &variables.clone().open_to_all_hosts()).is_empty() {
        return Ok(());
    }
    Err(Error::new(Code::BadConfig, format!("{} would lose the credentials that it inherits", stored.id()))
        .hint(format!("set FEEDMILL_DEFAULTS_CREDENTIAL_HOSTS={}", own.url().host())))
}

/// The flags over a feed's settings, whose credentials must not follow them to another origin.
fn over(flags: &Settings, stored: &Settings) -> Result<Settings, Error> {
    let hint = "give each of them again as a flag, or name the source without the feed's id";
    stored.changed_by(|stored| Ok(flags.clone().or(stored))).map_err(|error| error.hint(hint))
}

/// Refuses a file that is not there, so that a mistyped id is not stored as a new feed.
fn existing(settings: Settings) -> Result<Settings, Error> {
    let url = settings.url().expose();
    if !settings.url().is_local() || url == STDIN || Path::new(url).try_exists().unwrap_or(true) {
        return Ok(settings);
    }
    Err(Error::new(Code::File, "there is no such file or feed")
        .at(url)
        .hint("check the path; a URL starts with http:// or https://, and `feedmill status` lists the feeds"))
}

/// Makes a file's path absolute. The file itself may be a link that is pointed at each new version.
pub fn located(mut settings: Settings) -> Settings {
    let urls = settings.url.iter_mut().chain(settings.more_urls.iter_mut().flat_map(|urls| &mut urls.0));
    for url in urls.filter(|url| url.expose() != STDIN && url.is_local()) {
        let Ok(path) = std::path::absolute(url.expose()) else { continue };
        // A pipe from the shell, such as /dev/fd/63, would get this process's id in its path.
        let folder =
            path.parent().filter(|_| !path.starts_with("/dev")).and_then(|folder| folder.canonicalize().ok());
        let real = folder.zip(path.file_name()).map(|(folder, name)| folder.join(name));
        *url = real.unwrap_or(path).to_string_lossy().into();
    }
    settings
}

/// Gives a feed without an id one that is the same every time, and that shows no secret of its URL.
pub fn named(settings: Settings) -> Settings {
    let url = settings.url().expose();
    let name = match settings.url().is_remote() {
        true => settings.url().host(),
        false => Path::new(url).file_prefix().unwrap_or_default().to_string_lossy().into_owned(),
    };
    let name: String =
        name.chars().map(|c| if c.is_alphanumeric() || c == '.' { c } else { '-' }).take(64).collect();
    let derived = if url == STDIN {
        "stdin".to_owned()
    } else {
        format!("{name}-{:012x}", XxHash3_64::oneshot(url.as_bytes()) >> 16)
    };
    Settings { id: settings.id.clone().or(Some(derived)), ..settings }
}

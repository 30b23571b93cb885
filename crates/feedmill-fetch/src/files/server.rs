//! What FTP and SFTP have in common: choosing a source's files, and downloading them whole and unchanged.

use std::hash::{Hash, Hasher};
use std::time::{Duration, SystemTime};

use feedmill_model::{Clock, Code, Error, clip, printable};
use feedmill_spool::{BundleWriter, Ending, Part};
use tokio::time::{Instant, timeout};
use twox_hash::XxHash3_64;

use crate::body::spool::{BodyWriter, Spooler};
use crate::files::names::{readable, shown, was_rewritten};
use crate::source::file_server::FileServerSpec;
use crate::{Download, Request, Validators, errors, time};

/// A file may be rewritten within this time and keep its stamp, since some file systems count in steps of 2 s.
const STAMP_STEP: Duration = Duration::from_secs(2);

/// What shows that a file has changed. A server may give neither.
#[derive(Clone, Copy, Default, PartialEq, Hash)]
pub struct Stamp {
    pub size: Option<u64>,
    /// In seconds since 1970. A server may wrongly count in its own time zone.
    pub modified: Option<i64>,
}

impl Stamp {
    /// A value that is now missing is no contradiction, since some servers delete or lock a file once it has been read.
    fn contradicts(self, earlier: Stamp) -> bool {
        self.size.zip(earlier.size).is_some_and(|(now, then)| now != then)
            || self.modified.zip(earlier.modified).is_some_and(|(now, then)| now != then)
    }

    /// The time of modification, taken as UTC, which is what both protocols ask for.
    fn time(self) -> Option<SystemTime> {
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(self.modified?.try_into().ok()?))
    }
}

/// A connection that has logged in.
pub trait FileServer: Send {
    /// Moves into `path` and lists the names that `is_wanted`, or returns `None` if it is no folder.
    fn list(
        &mut self,
        path: &str,
        is_wanted: &(dyn Fn(&str) -> bool + Sync),
    ) -> impl Future<Output = Result<Option<Vec<String>>, Error>> + Send;
    /// The file's stamp, or `None` if it is a folder, or a listed name that leads nowhere.
    fn stamp(&mut self, path: &str) -> impl Future<Output = Result<Option<Stamp>, Error>> + Send;
    /// Writes the file to `body`. It succeeds only if the server has confirmed the file's end.
    fn download(
        &mut self,
        path: &str,
        stamp: Stamp,
        body: &mut BodyWriter,
    ) -> impl Future<Output = Result<(), Error>> + Send;
}

pub async fn fetch(
    server: &mut impl FileServer,
    spec: &FileServerSpec,
    request: Request<'_>,
    spooler: &Spooler,
    clock: Clock,
) -> Result<Download, Error> {
    let now = time::now(clock);
    let listed = match &spec.files {
        Some(pattern) => {
            server.list(&spec.path, &|name| pattern.matches(name)).await?.map(|names| (pattern, names))
        }
        None => None,
    };
    let is_folder = listed.is_some();
    let files = match listed {
        Some((pattern, names)) => {
            let mut files = Vec::new();
            for name in names {
                if name.contains(char::is_control) {
                    return Err(unreadable(&name, "its name has a control character"));
                }
                files.extend(server.stamp(&name).await?.map(|stamp| (name, stamp)));
            }
            let is_undated = files.iter().any(|(_, stamp)| stamp.modified.is_none());
            if pattern.is_newest() && files.len() > 1 && is_undated {
                return Err(Error::new(
                    Code::File,
                    "the server gives no times, so the newest file is unknown",
                )
                .hint("narrow `files` to one file, or ask the server's owner to allow the command MDTM"));
            }
            pattern.choose(files, |(name, stamp)| (name, stamp.modified))?
        }
        None => {
            let is_a_folder =
                || unreadable(&spec.path, "it is a folder").hint("name the files in it with `files`");
            let stamp = if spec.path.is_empty() { None } else { server.stamp(&spec.path).await? };
            vec![(spec.path.clone(), stamp.ok_or_else(is_a_folder)?)]
        }
    };

    let validators = validators(&files, now);
    if !validators.is_empty() && validators.etag == request.validators.etag {
        return Ok(Download { body: None, validators, ..Download::default() });
    }
    let mut bundle = None;
    let mut single = None;
    for (name, stamp) in &files {
        let part = download(server, name, *stamp, request, spooler).await?;
        let part = part.with_ending(Ending::of_file(stamp.time(), now));
        match is_folder {
            true => {
                bundle = Some(spooler.add_to_bundle(bundle, clip(&readable(name), 200), part, request).await?)
            }
            false => single = Some(part),
        }
    }
    // One file may have been rewritten while a later one was read, and the two would then be of different exports.
    for (name, stamp) in &files {
        match server.stamp(name).await {
            Ok(Some(now)) if now.contradicts(*stamp) => return Err(was_rewritten(name)),
            Err(error) if error.code != Code::File => return Err(error),
            _ => {}
        }
    }
    Ok(Download {
        body: bundle.as_ref().map(BundleWriter::part).or(single),
        validators,
        ..Download::default()
    })
}

async fn download(
    server: &mut impl FileServer,
    name: &str,
    stamp: Stamp,
    request: Request<'_>,
    spooler: &Spooler,
) -> Result<Part, Error> {
    let mut body = spooler.start(request, stamp.size, None)?;
    // A server would give up on a transfer that has to wait for disk space.
    body.wait_for_room(0, request.deadline()).await?;
    server.download(name, stamp, &mut body).await?;
    if stamp.size.is_some_and(|size| size != body.bytes()) {
        return Err(was_rewritten(name));
    }
    body.finish().await
}

/// A hash of every file's name and stamp, which stands in for an `ETag`.
fn validators(files: &[(String, Stamp)], now: SystemTime) -> Validators {
    let mut hasher = XxHash3_64::new();
    files.hash(&mut hasher);
    let is_past = |time: SystemTime| now.duration_since(time).is_ok_and(|age| age >= STAMP_STEP);
    let is_known = files.iter().all(|(_, stamp)| stamp.size.is_some() && stamp.time().is_some_and(is_past));
    Validators { etag: is_known.then(|| format!("{:016x}", hasher.finish()).into()), ..Validators::default() }
}

pub fn unreadable(name: &str, cause: &str) -> Error {
    Error::new(Code::File, format!("{} could not be read: {}", shown(name), brief(cause)))
        .hint("check the path, and that this login may read it")
}

pub fn broke_off(received: u64, cause: &str) -> Error {
    Error::new(Code::Truncated, format!("the transfer broke off after {received} bytes: {}", brief(cause)))
        .hint("the next scan tries again")
}

/// Waits for a server that must not be silent for longer than `limit`.
pub async fn unless_idle<T>(limit: Duration, wait: impl Future<Output = T>) -> Result<T, Error> {
    timeout(limit, wait).await.map_err(|_| errors::silent_for(limit, "idle_timeout"))
}

/// Runs a whole download within its deadline, and gives any error its place.
pub async fn within_deadline(
    request: Request<'_>,
    work: impl Future<Output = Result<Download, Error>>,
) -> Result<Download, Error> {
    let left = request.deadline().saturating_duration_since(Instant::now());
    let result =
        timeout(left, work).await.unwrap_or_else(|_| Err(errors::out_of_time(request.source.timeout)));
    result.map_err(|error| error.at(request.source.url.to_string()))
}

/// A cause that may come from the server, made short and safe to print.
pub fn brief(cause: &str) -> String {
    printable(&clip(cause, 200)).into_owned()
}

//! Sources on this machine. A regular file is just opened; a pipe can be read only once, so it is spooled.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::thread;
use std::time::SystemTime;

use feedmill_model::{Clock, Code, Error, FilePattern, printable};
use feedmill_spool::{Data, Ending, Part};
use futures_util::future::BoxFuture;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use crate::body::spool::{Spooler, check_size};
use crate::files::names::was_rewritten;
use crate::source::spec::Protocol;
use crate::{Download, FetchError, Request, Transport, errors, time};

const STDIN: &str = "-";
/// The size of a read from a pipe, if the budget allows it. It is what a pipe holds on Linux.
const CHUNK_BYTES: usize = 64 << 10;
/// A pipe has one chunk being read, one queued and one being written.
const CHUNKS_HELD: usize = 3;

pub struct LocalTransport {
    pub spooler: Spooler,
    pub clock: Clock,
}

impl Transport for LocalTransport {
    fn fetch<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Download, FetchError>> {
        Box::pin(async move {
            let path = request.source.url.expose();
            let timeout = request.source.timeout;
            let deadline = request.deadline();
            let read = timeout_at(deadline, read(&self.spooler, self.clock, request, deadline)).await;
            let body = read.unwrap_or_else(|_| Err(errors::out_of_time(timeout))).map_err(|mut error| {
                let place = if path == STDIN { "standard input".into() } else { printable(path) };
                error.place.get_or_insert(place.into_owned());
                error
            })?;
            Ok(Download { body: Some(body), ..Download::default() })
        })
    }
}

async fn read(
    spooler: &Spooler,
    clock: Clock,
    request: Request<'_>,
    deadline: Instant,
) -> Result<Part, Error> {
    let path = request.source.url.expose().to_owned();
    if let Protocol::Local(Some(pattern)) = &request.source.protocol
        && tokio::fs::metadata(&path).await.is_ok_and(|found| found.is_dir())
    {
        return Box::pin(read_folder(spooler, clock, request, pattern)).await;
    }
    let now = time::now(clock);
    let opening = tokio::task::spawn_blocking(move || open_regular(&path, now));
    if let Some(part) = opening.await.map_err(errors::internal)?.map_err(unreadable)? {
        check_size(part.bytes, request.source.max_size)?;
        return Ok(part);
    }

    let path = request.source.url.expose().to_owned();
    let mut allowance = spooler.budget.read_ahead.allowance();
    let chunk_bytes = if allowance.grow_to(CHUNKS_HELD * CHUNK_BYTES) {
        CHUNK_BYTES
    } else {
        spooler.budget.buffer_bytes / 2
    };
    let (sender, mut chunks) = mpsc::channel(1);
    // A read from a pipe cannot be cancelled, and the runtime would wait for one of its own threads at exit.
    let reader = thread::Builder::new().name("feedmill-pipe".into());
    reader
        .spawn(move || pump(&path, chunk_bytes, &sender).or_else(|error| sender.blocking_send(Err(error))))
        .map_err(unreadable)?;
    let mut writer = spooler.start(request, None, None)?;
    loop {
        match chunks.recv().await.ok_or_else(|| errors::internal("the pipe's reader stopped"))? {
            Ok(chunk) if chunk.is_empty() => return writer.finish().await,
            Ok(chunk) => writer.write_when_room(chunk, deadline).await?,
            Err(error) => return Err(unreadable(error)),
        }
    }
}

/// Copies the matching files into a bundle, and fails if any of them changed meanwhile.
async fn read_folder(
    spooler: &Spooler,
    clock: Clock,
    request: Request<'_>,
    pattern: &FilePattern,
) -> Result<Part, Error> {
    let folder = Path::new(request.source.url.expose());
    let mut entries = tokio::fs::read_dir(folder).await.map_err(unreadable)?;
    let mut files = Vec::new();
    while let Some(entry) = entries.next_entry().await.map_err(unreadable)? {
        let name = entry.file_name().to_string_lossy().into_owned();
        if pattern.matches(&name) {
            files.extend(stamp(&entry.path()).await?.map(|stamp| (name, entry.path(), stamp)));
        }
    }
    let files = pattern.choose(files, |(name, _, (_, modified))| (name, *modified))?;
    check_size(files.iter().map(|(_, _, (size, _))| size).sum(), request.source.max_size)?;
    let mut bundle = None;
    for (name, path, (size, modified)) in &files {
        let file = tokio::fs::File::open(path).await.map_err(unreadable)?.into_std().await;
        let part = file_part(file, *size, *modified, time::now(clock));
        bundle = Some(spooler.add_to_bundle(bundle, name.clone(), part, request).await?);
    }
    for (name, path, before) in &files {
        if stamp(path).await? != Some(*before) {
            return Err(was_rewritten(name));
        }
    }
    bundle.map(|bundle| bundle.part()).ok_or_else(|| errors::internal("no file was chosen"))
}

/// The size and the time of modification of a regular file.
async fn stamp(path: &Path) -> Result<Option<(u64, Option<SystemTime>)>, Error> {
    match tokio::fs::metadata(path).await {
        // A link may lead nowhere.
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(|it| it.is_file().then(|| (it.len(), it.modified().ok()))).map_err(unreadable),
    }
}

fn file_part(file: File, size: u64, modified: Option<SystemTime>, now: SystemTime) -> Part {
    Part::new(Data::File(file), size).with_ending(Ending::of_file(modified, now))
}

/// A regular file, or None for a pipe, which would block in `open` until it has a writer.
fn open_regular(path: &str, now: SystemTime) -> io::Result<Option<Part>> {
    if path == STDIN {
        return Ok(None);
    }
    match fs::metadata(path)?.file_type() {
        kind if kind.is_dir() => Err(ErrorKind::IsADirectory.into()),
        kind if kind.is_file() => {
            let file = File::open(path)?;
            let found = file.metadata()?;
            Ok(Some(file_part(file, found.len(), found.modified().ok(), now)))
        }
        _ => Ok(None),
    }
}

/// Sends the pipe's bytes and then an empty chunk, unless the fetch is dropped first.
fn pump(path: &str, chunk_bytes: usize, chunks: &mpsc::Sender<io::Result<Vec<u8>>>) -> io::Result<()> {
    let mut pipe: Box<dyn Read> =
        if path == STDIN { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    loop {
        let mut buffer = vec![0; chunk_bytes];
        let bytes = match pipe.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            read => read?,
        };
        buffer.truncate(bytes);
        if chunks.blocking_send(Ok(buffer)).is_err() || bytes == 0 {
            return Ok(());
        }
    }
}

fn unreadable(error: io::Error) -> Error {
    let hint = match error.kind() {
        ErrorKind::NotFound => "check the path; a URL starts with http:// or https://",
        ErrorKind::IsADirectory => "name the feed's file, or set `files` to read those of a folder",
        _ => "check that this user may read it",
    };
    Error::new(Code::File, format!("the file could not be read: {error}")).hint(hint)
}

//! The CPU stage of a job: the body against the snapshot, or an `approve` or `resync` of the snapshot alone.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::Arc;

use feedmill_diff::{CompareSpec, Context, Previous, Report};
use feedmill_fetch::{Body, Spooled};
use feedmill_model::{Code, Error, Reason, Time};
use feedmill_spool::{Data, Part};
use feedmill_store::{Lease, Node, Staged, Task};
use rayon::ThreadPool;
use twox_hash::XxHash3_128;

use super::Progress;
use super::plan::{Plan, body_hash};
use super::runs::{Run, Runs};
use super::stage::Stage;

const LARGE_FILE: u64 = 1 << 20;

pub struct Processing {
    pub node: Node,
    pub batch: usize,
    pub task: Task,
    pub body: Option<Body>,
    pub plan: Plan,
    pub progress: Arc<Progress>,
}

pub enum Processed {
    /// The server, or the body's hash, says that nothing changed.
    Skipped,
    Compared(Box<Compared>),
}

pub struct Compared {
    pub report: Report,
    pub blobs: Staged,
    pub runs: Vec<Run>,
    pub version: i64,
    pub body_hash: Option<u128>,
}

impl Processing {
    pub fn run(self, lease: &mut Lease, pool: &ThreadPool) -> Result<Processed, Error> {
        let seed = self.node.store().seed();
        let local = self.body.as_ref().map(LocalFile::watch).transpose().map_err(unreadable)?.flatten();
        let last_size = lease.feed.state.last.as_ref().map(|scan| scan.stats.bytes);
        let hash = match &local {
            // A new size proves a change, which saves a pass over the file. A random hash matches no later body.
            Some(local) if local.opened.len() > LARGE_FILE && last_size != Some(local.opened.len()) => {
                Some(feedmill_model::unique())
            }
            Some(local) => Some(local.hash(seed).map_err(unreadable)?),
            None => self.body.as_ref().and_then(|body| body.hash),
        };
        let body_hash = self.body.as_ref().zip(hash).map(|(body, hash)| body_hash(body, hash));
        if body_hash.is_some() && body_hash == self.plan.known_body {
            return Ok(Processed::Skipped);
        }

        let now = Time::now();
        let version = lease.feed.next_version(now);
        let (settings, head, good_at) =
            (lease.feed.settings.clone(), lease.feed.head.clone(), lease.feed.state.good_at);
        let context = Context {
            spec: CompareSpec::new(&settings),
            spool: &Default::default(),
            pool,
            progress: &self.progress.process,
            seed,
            now,
            version,
            chunk_size: feedmill_diff::CHUNK_SIZE,
        };
        let stage = Stage::new(&self.node, lease);
        let (mut blocks, mut changes) = (&stage, Runs::new(&stage, self.batch, &settings));
        let report = match (self.task, self.body, head.as_deref()) {
            (Task::Scan, Some(body), head) => {
                let previous = head.map(|head| Previous { head, scanned_at: good_at.unwrap_or(now) });
                let unconditional = self.plan.validators.is_empty();
                feedmill_diff::scan(
                    &context,
                    &feedmill_diff::ReadSpec::resolve(&settings).map_err(|mut errors| errors.remove(0))?,
                    source(body),
                    previous,
                    unconditional,
                    &mut blocks,
                    &mut changes,
                )
            }
            (Task::Approve(version), _, Some(head)) => {
                feedmill_diff::approve(&context, head, Some(version), &mut blocks, &mut changes)
            }
            (Task::Resync, _, Some(head)) => feedmill_diff::resync(&context, head, &mut blocks, &mut changes),
            _ => Err(Error::new(Code::BadCommand, "the feed has no snapshot yet").hint("scan it first")),
        }
        .map_err(|error| error.without_secrets(&settings))?;
        if let Some(local) = local {
            local.check_unchanged()?;
        }
        let is_baseline = report.reason == Reason::First && settings.baseline == Some(true);
        // A whole snapshot is sent even when it is empty, so that the app can drop its older rows.
        let runs = changes.finish(report.reason != Reason::Scan && !is_baseline)?;
        let blobs = stage.finish()?;
        Ok(Processed::Compared(Box::new(Compared { report, blobs, runs, version, body_hash })))
    }
}

pub fn source(body: Body) -> Part {
    let data = match body.data {
        Spooled::Memory(bytes) => Data::Memory(bytes),
        Spooled::File(file) => Data::File(file),
    };
    Part {
        data,
        bytes: body.bytes,
        hash: body.hash,
        content_type: body.content_type,
        content_encoding: body.content_encoding,
    }
}

/// A file that is read where it lies, and so may be rewritten under us.
struct LocalFile {
    file: File,
    opened: std::fs::Metadata,
}

impl LocalFile {
    fn watch(body: &Body) -> io::Result<Option<LocalFile>> {
        let (Spooled::File(file), None) = (&body.data, body.hash) else { return Ok(None) };
        Ok(Some(LocalFile { file: file.try_clone()?, opened: file.metadata()? }))
    }

    fn hash(&self, seed: u64) -> io::Result<u128> {
        let mut file = &self.file;
        let mut hasher = XxHash3_128::with_seed(seed);
        let mut buffer = vec![0; 128 << 10];
        file.rewind()?;
        loop {
            match file.read(&mut buffer)? {
                0 => return Ok(hasher.finish_128()),
                length => hasher.write(&buffer[..length]),
            }
        }
    }

    /// Otherwise the hash of one version could be stored with the records of another.
    fn check_unchanged(&self) -> Result<(), Error> {
        let now = self.file.metadata().map_err(unreadable)?;
        if (now.len(), now.modified().ok()) == (self.opened.len(), self.opened.modified().ok()) {
            return Ok(());
        }
        Err(Error::new(Code::Truncated, "the file was being written while it was read")
            .hint("write feeds under another name and rename them into place"))
    }
}

fn unreadable(error: io::Error) -> Error {
    Error::new(Code::File, format!("cannot read the file: {error}"))
}

//! Holds a body while it arrives: in memory while the budget allows, and otherwise in a temporary file.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use feedmill_model::{Code, Error, Size};
use feedmill_spool::{Allowance, BundleWriter, Data, Part, Reservation, SpoolDir};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};
use twox_hash::XxHash3_128;

use crate::body::budget::{DownloadBudget, LARGEST_SMALL_BODY, is_large};
use crate::body::direct_writes::DirectWrites;
use crate::{DownloadProgress, Request, Session, errors};

/// The most that a body on its way to disk gathers for one write.
const LARGEST_GATHERED_WRITE: usize = 128 << 10;
/// Smaller chunks are gathered even if the disk is quick, since each write is a system call.
const MIN_DIRECT_WRITE: usize = 15 << 10;
/// How many writes run at once. Each takes a blocking thread, and a few are enough to keep a disk busy.
const WRITERS: usize = 4;
/// The most disk space that a body of unknown length sets aside beyond what it has received.
const LARGEST_STEP: u64 = 4 << 20;
/// How often a download that waits for disk space looks again. Other programs free space too, so there is no
/// event to wait for.
const DISK_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Makes the spool for each download.
#[derive(Clone)]
pub struct Spooler {
    dir: SpoolDir,
    pub seed: u64,
    pub budget: DownloadBudget,
    writers: Arc<Semaphore>,
    direct: Arc<DirectWrites>,
}

/// Disk space that is set aside for a body.
pub struct Room {
    reservation: Reservation,
    /// The length up to which the body is provided for.
    body_bytes: u64,
}

/// The spool's disk cannot take a body of this length now.
pub struct DiskFull(u64);

impl Spooler {
    pub fn new(dir: SpoolDir, seed: u64, budget: DownloadBudget) -> Self {
        Self { dir, seed, budget, writers: Arc::new(Semaphore::new(WRITERS)), direct: Arc::default() }
    }

    /// Starts a body, which is refused at once if its `declared` length is too large.
    pub fn start<'a>(
        &'a self,
        request: Request<'a>,
        declared: Option<u64>,
        room: Option<Room>,
    ) -> Result<BodyWriter<'a>, Error> {
        let declared = declared.unwrap_or(0);
        let max_size = request.source.max_size;
        let earlier = request.session.map_or(0, |session| session.bytes.load(Relaxed));
        check_size(earlier.saturating_add(declared), max_size)?;
        if let Some(progress) = request.progress {
            progress.received.store(earlier, Relaxed);
            progress.total.store(if earlier == 0 { declared } else { 0 }, Relaxed);
        }
        Ok(BodyWriter {
            spooler: self,
            progress: request.progress,
            session: request.session,
            earlier,
            max_size,
            declared,
            room,
            buffer: Vec::new(),
            allowance: self.budget.small_bodies.allowance(),
            file: None,
            is_disk_broken: false,
            bytes: 0,
            hasher: XxHash3_128::with_seed(self.seed),
        })
    }

    /// Adds one of a folder's files to their bundle, which it starts if there is none.
    pub async fn add_to_bundle(
        &self,
        bundle: Option<BundleWriter>,
        name: String,
        part: Part,
        request: Request<'_>,
    ) -> Result<BundleWriter, Error> {
        let dir = self.dir.clone();
        let seed = self.seed;
        let add = move || {
            let mut bundle = bundle.map_or_else(|| BundleWriter::new(&dir, seed), Ok)?;
            bundle.add(&name, part).map(|()| bundle)
        };
        request.progress.inspect(|progress| _ = progress.parts.fetch_add(1, Relaxed));
        tokio::task::spawn_blocking(add).await.map_err(errors::internal)?
    }

    /// Waits for room in which to start again a body that did not fit. Drop its spool first, to free its file.
    pub async fn wait_for_room(
        &self,
        DiskFull(body_bytes): DiskFull,
        deadline: Instant,
    ) -> Result<Room, Error> {
        loop {
            self.wait_before_next_look(deadline).await?;
            if let Some(reservation) = self.dir.reserve(body_bytes) {
                return Ok(Room { reservation, body_bytes });
            }
        }
    }

    /// Waits until the disk is worth measuring again, or fails if that would pass the `deadline`.
    pub async fn wait_before_next_look(&self, deadline: Instant) -> Result<(), Error> {
        if Instant::now() + DISK_POLL_INTERVAL >= deadline {
            return Err(self.dir.full_error("the spool's disk stayed too full for the download"));
        }
        sleep(DISK_POLL_INTERVAL).await;
        Ok(())
    }
}

/// One body that is being downloaded.
pub struct BodyWriter<'a> {
    spooler: &'a Spooler,
    progress: Option<&'a DownloadProgress>,
    session: Option<&'a Session>,
    /// The size of the scan's earlier parts, which count against `max_size` too.
    earlier: u64,
    max_size: u64,
    /// The declared length, or 0 if there is none.
    declared: u64,
    room: Option<Room>,
    /// The whole body until there is a `file`, and from then on what has not been written to it.
    buffer: Vec<u8>,
    allowance: Allowance,
    file: Option<File>,
    /// Whether the disk refused this body while it was small, in which case it stays in memory over the budget.
    is_disk_broken: bool,
    bytes: u64,
    hasher: XxHash3_128,
}

impl BodyWriter<'_> {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Sets disk space aside for `more` bytes, and for the rest of the body if its length was declared. Call it
    /// before each write. A body needs no room if it is small, fits in memory, or will be refused as too large.
    pub fn make_room(&mut self, more: usize) -> Result<(), DiskFull> {
        let needed = self.declared.max(self.bytes + more as u64);
        let has_room = self.room.as_ref().is_some_and(|room| needed <= room.body_bytes);
        if has_room || !is_large(needed) || needed > self.max_size {
            return Ok(());
        }
        self.room = None;
        if self.file.is_none() && self.hold_in_memory(needed) {
            return Ok(());
        }
        let written = self.bytes - self.buffer.len() as u64;
        let reserve = |body_bytes| {
            self.spooler.dir.reserve(body_bytes - written).map(|reservation| Room { reservation, body_bytes })
        };
        // Asking for a step more than is needed spares measuring the disk for every chunk.
        let stepped = if self.declared == 0 { needed + needed.min(LARGEST_STEP) } else { needed };
        self.room = Some(reserve(stepped).or_else(|| reserve(needed)).ok_or(DiskFull(stepped))?);
        Ok(())
    }

    /// Like `make_room`, for a download that cannot start again. It keeps what it has spooled while it waits.
    pub async fn wait_for_room(&mut self, more: usize, deadline: Instant) -> Result<(), Error> {
        while self.make_room(more).is_err() {
            self.spooler.wait_before_next_look(deadline).await?;
        }
        Ok(())
    }

    /// Waits for room for `chunk`, and writes it.
    pub async fn write_when_room(&mut self, chunk: Vec<u8>, deadline: Instant) -> Result<(), Error> {
        self.wait_for_room(chunk.len(), deadline).await?;
        self.write(chunk).await
    }

    pub async fn write(&mut self, chunk: impl AsRef<[u8]> + Send + 'static) -> Result<(), Error> {
        self.bytes += chunk.as_ref().len() as u64;
        check_size(self.earlier + self.bytes, self.max_size)?;
        self.hasher.write(chunk.as_ref());
        if let Some(progress) = self.progress {
            progress.received.store(self.earlier + self.bytes, Relaxed);
        }
        let gathered = self.buffer.len() + chunk.as_ref().len();
        if gathered >= MIN_DIRECT_WRITE && self.write_directly(chunk.as_ref())? {
            return Ok(());
        }
        let fits = match self.file {
            None => self.hold_in_memory(self.declared.max(self.bytes)),
            Some(_) => {
                gathered <= LARGEST_GATHERED_WRITE && self.grow_buffer(gathered, gathered.next_power_of_two())
            }
        };
        if fits {
            self.buffer.extend_from_slice(chunk.as_ref());
            return Ok(());
        }
        self.flush(chunk).await
    }

    pub async fn finish(mut self) -> Result<Part, Error> {
        if self.file.is_none() && is_large(self.bytes) {
            self.buffer.shrink_to_fit();
            self.allowance.shrink_to(self.buffer.capacity());
        }
        // A finished body may wait long to be read, so it cannot stay in the download's own buffer.
        let stays_in_memory = self.file.is_none() && self.allowance.grow_to(self.buffer.capacity());
        if !stays_in_memory && !self.buffer.is_empty() && !self.write_directly(&[])? {
            self.flush([]).await?;
        }
        self.session.inspect(|session| _ = session.bytes.fetch_add(self.bytes, Relaxed));
        let data = match self.file {
            Some(file) => Data::File(file),
            None => Data::Budgeted(self.buffer.into(), self.allowance.into()),
        };
        Ok(Part { hash: Some(self.hasher.finish_128()), ..Part::new(data, self.bytes) })
    }

    /// Makes the buffer hold a body of this length, unless the budget refuses that.
    fn hold_in_memory(&mut self, body_bytes: u64) -> bool {
        let budget = &self.spooler.budget;
        if body_bytes > budget.largest_in_memory as u64 {
            return false;
        }
        let needed = body_bytes as usize;
        // A declared body is allocated once, and so is copied only as it arrives.
        let is_declared = body_bytes == self.declared;
        let capacity =
            if is_declared { needed } else { needed.next_power_of_two().min(budget.largest_in_memory) };
        if is_large(body_bytes) && self.buffer.capacity() <= LARGEST_SMALL_BODY {
            // Large bodies are charged to their own pool, so that they never send small ones to disk.
            let mut allowance = budget.large_bodies.allowance();
            if !allowance.grow_to(capacity) {
                return false;
            }
            self.allowance = allowance;
        }
        self.grow_buffer(needed, capacity)
    }

    /// Grows the buffer to `capacity` if it cannot hold `needed` bytes, and returns whether it now can.
    fn grow_buffer(&mut self, needed: usize, capacity: usize) -> bool {
        if needed <= self.buffer.capacity() {
            return true;
        }
        let is_allowed = capacity <= self.spooler.budget.buffer_bytes
            || self.allowance.grow_to(capacity)
            || (self.is_disk_broken && capacity <= LARGEST_SMALL_BODY);
        if is_allowed {
            self.buffer.reserve_exact(capacity - self.buffer.len());
        }
        is_allowed
    }

    /// Writes the buffer and then `chunk` on this thread, and returns whether that was possible.
    fn write_directly(&mut self, chunk: &[u8]) -> Result<bool, Error> {
        let Some(file) = &mut self.file else { return Ok(false) };
        let write = || [&self.buffer, chunk].into_iter().try_for_each(|piece| file.write_all(piece));
        let Some(written) = self.spooler.direct.try_run(write) else { return Ok(false) };
        written.map_err(|error| self.unwritable(&error))?;
        self.wrote(chunk.len());
        Ok(true)
    }

    /// Notes that the buffer and a chunk of this length are in the file.
    fn wrote(&mut self, chunk_bytes: usize) {
        if let Some(room) = &mut self.room {
            room.reservation.wrote((self.buffer.len() + chunk_bytes) as u64);
        }
        self.buffer.clear();
    }

    fn unwritable(&self, error: &io::Error) -> Error {
        self.spooler.dir.io_error(format!("the download could not be spooled: {error}"))
    }

    /// Writes the buffer and then `chunk` on a blocking thread, which also creates the file.
    async fn flush(&mut self, chunk: impl AsRef<[u8]> + Send + 'static) -> Result<(), Error> {
        // The semaphore is fair, so each download gets to write however large the others are.
        let permit = Arc::clone(&self.spooler.writers).acquire_owned().await.map_err(errors::internal)?;
        let dir = self.spooler.dir.clone();
        let file = self.file.take();
        let buffer = std::mem::take(&mut self.buffer);
        let is_first = file.is_none();
        // The permit comes back with the result, so that it lasts as long as the write even if the download is dropped.
        let write = move || (append(&dir, file, [&buffer, chunk.as_ref()]), buffer, chunk, permit);
        let (written, buffer, chunk, _permit) =
            tokio::task::spawn_blocking(write).await.map_err(errors::internal)?;
        self.buffer = buffer;
        match written {
            Ok(file) => self.file = Some(file),
            // Small feeds must keep working without a usable disk.
            Err(_) if is_first && !is_large(self.declared.max(self.bytes)) => {
                self.is_disk_broken = true;
                self.buffer.reserve_exact(chunk.as_ref().len());
                self.buffer.extend_from_slice(chunk.as_ref());
                return Ok(());
            }
            Err(error) => return Err(self.unwritable(&error)),
        }
        self.wrote(chunk.as_ref().len());
        if is_first {
            // From here on, the buffer only gathers writes.
            self.buffer = Vec::new();
            self.allowance = self.spooler.budget.large_bodies.allowance();
        }
        Ok(())
    }
}

fn append(dir: &SpoolDir, file: Option<File>, pieces: [&[u8]; 2]) -> io::Result<File> {
    let mut file = file.map_or_else(|| dir.create_file(), Ok)?;
    pieces.into_iter().try_for_each(|piece| file.write_all(piece)).map(|()| file)
}

pub fn check_size(bytes: u64, max_size: u64) -> Result<(), Error> {
    if bytes <= max_size {
        return Ok(());
    }
    Err(Error::new(Code::TooLarge, format!("the body is larger than {}", Size(max_size)))
        .hint("if the feed really is that large, raise its `max_size`"))
}

//! The folder for temporary files, and the free space on its disk.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use feedmill_model::{Code, Error, Size};

/// By default one part in this many of the disk stays free, up to [`MAX_DEFAULT_RESERVE`].
const RESERVE_SHARE: u64 = 20;
const MAX_DEFAULT_RESERVE: u64 = 1 << 30;

/// The folder in which spooled data is kept. Clones share their count of reserved space.
#[derive(Clone)]
pub struct SpoolDir(Arc<Disk>);

struct Disk {
    folder: PathBuf,
    reserve: Option<Size>,
    /// The bytes that are reserved and not written yet.
    reserved: AtomicU64,
    /// Held while a reservation is made, so that two never count on the same space.
    reserving: Mutex<()>,
}

/// Disk space that is set aside for data that is still to be written. Dropping it frees the unwritten rest.
pub struct Reservation {
    disk: Arc<Disk>,
    unwritten: u64,
}

impl Default for SpoolDir {
    fn default() -> Self {
        SpoolDir::new(None, None)
    }
}

impl SpoolDir {
    /// The default `folder` is the system's temporary one. The default `reserve` is 5% of its disk, up to 1 GiB.
    pub fn new(folder: Option<PathBuf>, reserve: Option<Size>) -> Self {
        let folder = folder.unwrap_or_else(std::env::temp_dir);
        SpoolDir(Arc::new(Disk { folder, reserve, reserved: AtomicU64::new(0), reserving: Mutex::new(()) }))
    }

    /// Sets `bytes` aside, unless that would leave less than the reserve free.
    pub fn reserve(&self, bytes: u64) -> Option<Reservation> {
        let disk = &self.0;
        let _reserving = disk.reserving.lock();
        // If the disk cannot be measured, the write that follows reports what is wrong with it.
        if let Some((free, total)) = free_and_total_bytes(&disk.folder) {
            let default = (total / RESERVE_SHARE).min(MAX_DEFAULT_RESERVE);
            let reserve = disk.reserve.map_or(default, |size| size.0);
            if free.saturating_sub(reserve).saturating_sub(disk.reserved.load(Relaxed)) < bytes {
                return None;
            }
        }
        disk.reserved.fetch_add(bytes, Relaxed);
        Some(Reservation { disk: Arc::clone(disk), unwritten: bytes })
    }

    /// Creates a file without a name, so that its space is freed when it is closed or the process dies.
    pub fn create_file(&self) -> io::Result<File> {
        let folder = &self.0.folder;
        tempfile::tempfile_in(folder)
            .or_else(|_| fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)))
    }

    /// The error for a disk that has no space beyond its reserve.
    pub fn full_error(&self, message: &str) -> Error {
        Error::new(Code::Spool, message)
            .at(self.0.folder.display().to_string())
            .hint("free some space there, or change `spool` or `spool_reserve` under [fetch]")
    }

    /// The error for a file in this folder that could not be created, written or read.
    pub fn io_error(&self, message: String) -> Error {
        Error::new(Code::Spool, message)
            .at(self.0.folder.display().to_string())
            .hint("free some space there, or set `spool` under [fetch] to a writable folder")
    }
}

impl Reservation {
    /// Releases `bytes` that have been written, since the disk's own count of free space now covers them.
    pub fn wrote(&mut self, bytes: u64) {
        let bytes = bytes.min(self.unwritten);
        self.unwritten -= bytes;
        self.disk.reserved.fetch_sub(bytes, Relaxed);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.wrote(self.unwritten);
    }
}

/// Measures the disk that `folder` is on, or will be created on.
fn free_and_total_bytes(folder: &Path) -> Option<(u64, u64)> {
    let disk = folder.ancestors().find_map(|path| rustix::fs::statvfs(path).ok())?;
    let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
    (disk.f_blocks > 0).then(|| (bytes(disk.f_bavail), bytes(disk.f_blocks)))
}

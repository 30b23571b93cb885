//! Whether the spool's disk can take another body.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use feedmill_model::{Code, Error, Size};
use tokio::time::{Instant, sleep};

/// Other programs free space too, so there is no event to wait for.
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// By default one part in this many of the disk stays free, up to [`MAX_DEFAULT_RESERVE`].
const RESERVE_SHARE: u64 = 20;
const MAX_DEFAULT_RESERVE: u64 = 1 << 30;

pub struct Disk {
    folder: PathBuf,
    reserve: Option<Size>,
    /// What running downloads have declared and not written yet.
    promised: AtomicU64,
    /// Held while one download decides, so that two never count on the same space.
    deciding: Mutex<()>,
}

/// Space that is set aside for one body.
pub struct Room<'a> {
    disk: &'a Disk,
    unwritten: u64,
}

impl Disk {
    pub fn new(folder: PathBuf, reserve: Option<Size>) -> Self {
        Self { folder, reserve, promised: AtomicU64::new(0), deciding: Mutex::new(()) }
    }

    /// Room for `bytes`, if that leaves the reserve free.
    pub fn room(&self, bytes: u64) -> Option<Room<'_>> {
        let _deciding = self.deciding.lock();
        // Where the disk cannot be measured, writing to it will say what is wrong.
        if let Some((free, total)) = space(&self.folder) {
            let default = (total / RESERVE_SHARE).min(MAX_DEFAULT_RESERVE);
            let reserve = self.reserve.map_or(default, |size| size.0);
            if free.saturating_sub(reserve).saturating_sub(self.promised.load(Relaxed)) < bytes {
                return None;
            }
        }
        self.promised.fetch_add(bytes, Relaxed);
        Some(Room { disk: self, unwritten: bytes })
    }

    pub async fn wait_for_room(&self, bytes: u64, deadline: Instant) -> Result<Room<'_>, Error> {
        while Instant::now() + LOOK_EVERY < deadline {
            sleep(LOOK_EVERY).await;
            if let Some(room) = self.room(bytes) {
                return Ok(room);
            }
        }
        Err(Error::new(Code::Spool, "the spool's disk stayed too full for the download")
            .at(self.folder.display().to_string())
            .hint("free some space there, or change `spool` or `spool_reserve` under [fetch]"))
    }
}

impl Room<'_> {
    /// Written bytes show in the disk's own count.
    pub fn wrote(&mut self, bytes: u64) {
        let bytes = bytes.min(self.unwritten);
        self.unwritten -= bytes;
        self.disk.promised.fetch_sub(bytes, Relaxed);
    }
}

impl Drop for Room<'_> {
    fn drop(&mut self) {
        self.wrote(self.unwritten);
    }
}

/// The free and total bytes of the disk that `folder` is on, or will be made on.
fn space(folder: &Path) -> Option<(u64, u64)> {
    let disk = folder.ancestors().find_map(|path| rustix::fs::statvfs(path).ok())?;
    let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
    (disk.f_blocks > 0).then(|| (bytes(disk.f_bavail), bytes(disk.f_blocks)))
}

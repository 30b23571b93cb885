//! A SQLite file: its connections, and who may read it.

use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use sqlx::ConnectOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions};

use super::connection::{Engine, Pools};
use super::location::Location;
use crate::error::{Result, database_error};

/// How long a writer waits for another process to release the database.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

const GROUP_BITS: u32 = 0o070;
const OTHER_BITS: u32 = 0o007;

/// Creates the file if it is missing, and gives it a write-ahead log.
pub async fn open_for_writing(location: &Location, path: &Path) -> Result<Pools> {
    if !path.exists() {
        fs::create_dir_all(path.parent().unwrap_or(path)).map_err(database_error)?;
        File::options().append(true).create(true).mode(0o600).open(path).map_err(database_error)?;
    }
    let pools = pools(path, |writing| {
        // Pages are small because most commits update a few short rows, and SQLite rewrites its whole page.
        writing.page_size(4096).journal_mode(SqliteJournalMode::Wal)
    });
    // SQLite does not wait for its turn to change the journal mode, so processes must connect one at a time.
    let _open_lock = lock_for_opening(&location.lock_folder().unwrap_or_default()).await?;
    if let Engine::Sqlite { writer, .. } = &pools.engine {
        writer.acquire().await.map_err(database_error)?;
    }
    Ok(pools)
}

/// Pools whose connections change nothing in the file by being opened.
pub fn open_as_it_is(path: &Path) -> Pools {
    pools(path, |writing| writing)
}

fn pools(path: &Path, set_format: impl FnOnce(SqliteConnectOptions) -> SqliteConnectOptions) -> Pools {
    let options = SqliteConnectOptions::new()
        .filename(path)
        .busy_timeout(BUSY_TIMEOUT)
        .pragma("temp_store", "MEMORY")
        .row_buffer_size(1024)
        .statement_cache_capacity(256)
        .disable_statement_logging();
    let pool =
        |size| SqlitePoolOptions::new().max_connections(size).test_before_acquire(false).max_lifetime(None);
    let writing = set_format(options.clone())
        .pragma("cache_size", "-6144")
        // A removed password must not stay in the file. `FAST` would leave one that is in a long row.
        .pragma("secure_delete", "ON")
        // With rarer checkpoints, a page that changes often is written and synced fewer times.
        .pragma("wal_autocheckpoint", "4000")
        .pragma("journal_size_limit", "33554432");
    let writer = pool(1).idle_timeout(None).acquire_timeout(2 * BUSY_TIMEOUT).connect_lazy_with(writing);
    let reading = options.pragma("query_only", "ON").pragma("cache_size", "-2048");
    let readers = || pool(4).idle_timeout(Duration::from_secs(30)).connect_lazy_with(reading.clone());
    Pools::new(Engine::Sqlite { writer, readers: readers(), queries: readers() })
}

async fn lock_for_opening(folder: &Path) -> Result<File> {
    fs::create_dir_all(folder).map_err(database_error)?;
    // Locking the folder itself avoids leaving a lock file that another user could not open.
    let lock = File::open(folder).map_err(database_error)?;
    let deadline = tokio::time::Instant::now() + BUSY_TIMEOUT;
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(lock),
            Err(TryLockError::WouldBlock) if tokio::time::Instant::now() < deadline => {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            Err(error) => return Err(database_error(error)),
        }
    }
}

/// Lets only the owner use the file and its side files, because feed settings contain passwords.
pub fn make_private(path: &Path) -> Result<()> {
    // SQLite puts the side files beside the target of a link.
    let path = path.canonicalize().map_err(database_error)?;
    for suffix in ["", "-wal", "-shm"] {
        let mut file = path.clone().into_os_string();
        file.push(suffix);
        let Ok(metadata) = fs::metadata(&file) else { continue };
        let mode = metadata.permissions().mode();
        let private = mode & !(GROUP_BITS | OTHER_BITS);
        if mode == private {
            continue;
        }
        // Only the owner can change the mode, and may have shared the file with this user's group on purpose.
        if let Err(error) = fs::set_permissions(&file, Permissions::from_mode(private))
            && mode & OTHER_BITS != 0
        {
            let file = file.display();
            return Err(database_error(format!("every user has access to {file}, which stays so: {error}"))
                .hint("the database holds passwords, so have its owner run `chmod 600` on it"));
        }
    }
    Ok(())
}

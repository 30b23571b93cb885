//! A SQLite file keeps its passwords from other users, and forgets those that are gone.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::*;

fn files(db: &Db) -> [PathBuf; 3] {
    ["", "-wal", "-shm"].map(|suffix| format!("{}{suffix}", db.location).into())
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn a_file_that_others_can_read_is_made_private_by_writing_but_not_by_looking() {
    let db = Db::sqlite().await;
    let files = files(&db);
    files.iter().for_each(|file| fs::set_permissions(file, Permissions::from_mode(0o644)).unwrap());
    Store::open_existing(&db.location).await.unwrap().unwrap();
    assert_eq!(files.each_ref().map(|file| mode(file)), [0o644; 3]);
    Store::open(&db.location).await.unwrap();
    assert_eq!(files.each_ref().map(|file| mode(file)), [0o600; 3]);
}

#[tokio::test]
async fn a_file_that_is_no_database_keeps_its_mode() {
    let file = tempfile::tempdir().unwrap();
    let path = file.path().join("feed.csv");
    fs::write(&path, "id,price\n".repeat(100)).unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o644)).unwrap();
    assert_eq!(code(Store::open(&Location::Sqlite(path.clone())).await), Err(Code::Database));
    assert_eq!(mode(&path), 0o644);
}

#[tokio::test]
async fn a_password_that_is_removed_or_replaced_is_not_in_the_file_after_closing() {
    let db = Db::sqlite().await;
    let with_password = |id: &str, password: String| {
        let mut put = put(id, None);
        put.settings.password = Some(password.into());
        put
    };
    // A long secret, such as a private key, fills pages of its own.
    let secrets = [("a", 1), ("b", 3000), ("c", 1), ("d", 3000)];
    db.put(secrets.map(|(id, times)| with_password(id, "SECRET-old".repeat(times))).into()).await;
    db.sql("PRAGMA wal_checkpoint").await;
    db.put(["a", "b"].map(|id| with_password(id, "SECRET-new".into())).into()).await;
    let removed = [db.feed("c").await.no, db.feed("d").await.no];
    let mut transaction = db.store.transaction().await.unwrap();
    for feed in removed {
        transaction.remove(feed, NOW).await.unwrap();
    }
    transaction.commit().await.unwrap();
    db.store.close().await;

    let bytes = files(&db).map(|file| fs::read(file).unwrap_or_default()).concat();
    let text = String::from_utf8_lossy(&bytes);
    assert_eq!([text.matches("SECRET-old").count(), text.matches("SECRET-new").count()], [0, 2]);
}

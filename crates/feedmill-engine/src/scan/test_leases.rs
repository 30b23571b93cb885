//! Leased feeds in a new database, for tests.

use std::time::Duration;

use feedmill_model::{Settings, Time};
use feedmill_store::{Lease, Location, Origin, Put, Replaces, Scans, Store, Wanted};
use tempfile::TempDir;

pub async fn leases(count: i64) -> (Scans, Vec<Lease>, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&Location::Sqlite(folder.path().join("state.db"))).await.unwrap();
    let put = |no: i64| Put {
        settings: Settings { id: Some(no.to_string()), ..Settings::default() },
        origin: Origin::Command,
        host: String::new(),
        due_at: None,
        replaces: Replaces::Source,
    };
    let mut transaction = store.transaction().await.unwrap();
    transaction.put((1..=count).map(put).collect(), Time(0)).await.unwrap();
    transaction.commit().await.unwrap();
    let scans = Scans::new(store.join(Duration::from_secs(3600)).await.unwrap());
    let opened = scans.open(&Vec::from_iter(1..=count), Wanted::Any).await.unwrap();
    (scans, opened.into_iter().map(|opened| opened.lease().unwrap()).collect(), folder)
}

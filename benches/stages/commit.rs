//! Opening leases and committing on SQLite.

use std::time::Duration;

use criterion::{Criterion, Throughput};
use feedmill_model::{Settings, Time};
use feedmill_store::{Blob, Commit, Location, Opened, Origin, Put, Replaces, Scans, Staged, Store, Wanted};

const FEEDS: usize = 256;

pub fn commit(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (scans, feeds) = runtime.block_on(async {
        let store = Store::open(&Location::Sqlite(folder.path().join("state.db"))).await.unwrap();
        let put = |id: usize| {
            let settings = Settings { id: Some(id.to_string()), ..Settings::default() };
            Put {
                settings,
                origin: Origin::Command,
                host: String::new(),
                due_at: None,
                replaces: Replaces::Source,
            }
        };
        let mut transaction = store.transaction().await.unwrap();
        let mut feeds = Vec::new();
        transaction.put((0..FEEDS).map(put).collect(), Time::now()).await.unwrap();
        for id in 0..FEEDS {
            feeds.push(transaction.feed(&id.to_string()).await.unwrap().unwrap().no);
        }
        transaction.commit().await.unwrap();
        (Scans::new(store.join(Duration::from_secs(3600)).await.unwrap()), feeds)
    });
    let mut group = criterion.benchmark_group("commit");

    group.throughput(Throughput::Elements(FEEDS as u64));
    let unchanged = async || {
        let leases = scans.open(&feeds, Wanted::Any).await.unwrap().into_iter().filter_map(Opened::lease);
        let results = scans.commit(leases.map(Commit::new).collect(), Time::now()).await.unwrap();
        assert_eq!(results.iter().flatten().count(), FEEDS);
    };
    group.bench_function("commits without changes in a group", |run| {
        run.iter(|| runtime.block_on(unchanged()))
    });

    // About what 2,000 changed products write.
    let block: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(8 << 10).collect();
    let mut stored = Vec::new();
    let mut changed = async || {
        let mut lease = scans.open(&feeds[..1], Wanted::Any).await.unwrap().remove(0).lease().unwrap();
        let blocks: Vec<_> =
            (0..100).map(|_| Blob { id: lease.fence.new_id(), data: block.clone() }).collect();
        let dropped_blocks = std::mem::replace(&mut stored, blocks.iter().map(|blob| blob.id).collect());
        let blobs = Some(Staged { blocks, payloads: Vec::new() });
        let commit = Commit { blobs, dropped_blocks, ..Commit::new(lease) };
        scans.commit(vec![commit], Time::now()).await.unwrap().remove(0).unwrap();
    };
    group.throughput(Throughput::Elements(1));
    group.bench_function("one changed feed", |run| run.iter(|| runtime.block_on(changed())));
}

//! Counts what a whole daemon spends on polls that get a 304. Unlike a time, that is the same on any machine.

use std::alloc::System;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use feedmill_model::{Clock, Outcome};
use feedmill_testkit::Server;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

use super::{Daemon, Service, Signals};
use crate::config::{Config, Sources};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const FEEDS: u64 = 500;
const POLLS: u64 = 2000;
/// A bare request through reqwest takes 44 of these.
const MAX_ALLOCATIONS: u64 = 62;
/// Names the config file in the process that counts.
const CONFIG: &str = "QUIET_POLLS_CONFIG";

/// It runs itself again, so that neither the server nor other tests allocate in the process that counts.
#[test]
fn a_quiet_poll_writes_nothing_and_allocates_little() {
    if let Some(file) = std::env::var_os(CONFIG) {
        return tokio::runtime::Runtime::new().unwrap().block_on(count(file.into()));
    }
    let server = Server::http();
    server.put("/feed.csv", "id,price\n1,10\n");
    // Heartbeats and checkpoints are no poll's own, so they are put off.
    let mut config = "database = 'state.db'\n[scan]\nlease = '1h'\ncheckpoint = '10m'\n\
                      [fetch]\nallow_networks = ['127.0.0.1']\nper_host = 100\n\
                      [defaults]\nevery = '1s'\nbaseline = true\n"
        .to_owned();
    config.extend(
        (0..FEEDS).map(|no| format!("[[feeds]]\nid = 'shop-{no}'\nurl = '{}'\n", server.url("/feed.csv"))),
    );
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("feedmill.toml"), config).unwrap();
    let counted = Command::new(std::env::current_exe().unwrap())
        .args(["--nocapture", "a_quiet_poll_writes_nothing"])
        .env(CONFIG, folder.path().join("feedmill.toml"))
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&counted.stderr);
    assert!(counted.status.success() && report.contains("allocations for each"), "{report}");
    eprint!("{report}");
}

async fn count(file: PathBuf) {
    #[expect(clippy::disallowed_methods, reason = "this is a program of its own")]
    let config = Config::load(&Sources { file: Some(file), ..Sources::default() }, Clock::system()).unwrap();
    let service = Service::start(config, Signals::listen().unwrap()).await.unwrap();
    let daemon = Arc::clone(&service.daemon);
    let sample = async |polls: u64| {
        let made = || daemon.metrics.scans(Outcome::NotModified);
        while made() < polls || first_scans(&daemon) < FEEDS {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let memory = ALLOCATOR.stats();
        [made(), (memory.allocations + memory.reallocations) as u64, daemon.store().statement_counts().writes]
    };
    let counting = async {
        let [warm, ..] = sample(FEEDS).await;
        let before = sample(warm + 2 * FEEDS).await;
        let after = sample(before[0] + POLLS).await;
        std::array::from_fn(|index| after[index] - before[index])
    };
    let [polls, allocations, writes] = tokio::select! {
        counts = counting => counts,
        ended = service.run() => panic!("{ended:?}"),
    };
    eprintln!(
        "{polls} polls, {:.1} allocations for each, {writes} writes",
        allocations as f64 / polls as f64
    );
    assert!(allocations < polls * MAX_ALLOCATIONS);
    // On a starved machine a poll can take so long that the other nodes are told of it, about once a second.
    assert!(writes * 200 < polls);
}

fn first_scans(daemon: &Daemon) -> u64 {
    assert_eq!(daemon.metrics.scans(Outcome::Failed), 0);
    daemon.metrics.scans(Outcome::Changed) + daemon.metrics.scans(Outcome::Unchanged)
}

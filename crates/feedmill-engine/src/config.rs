//! The `[scan]` table.

use std::fs;
use std::num::NonZero;
use std::path::Path;
use std::time::Duration;

use feedmill_model::{Code, Error, Size, Span};
use serde::{Deserialize, Serialize};

const MAX_THREADS: usize = 1024;

/// The resources that scans may use, and how long a node holds on to its work.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct ScanConfig {
    /// How many threads parse and compare.
    pub threads: Option<usize>,
    /// The budget for download buffers and comparisons.
    pub memory: Option<Size>,
    /// How long a node that has stopped sending heartbeats keeps its feeds.
    pub lease: Span,
    /// How long the results of polls that found nothing may wait before they are stored.
    pub checkpoint: Span,
    /// How long running scans get to finish when the daemon is told to stop.
    pub drain: Span,
    /// How long scanning or delivery may make no progress, although work is waiting, before the probes fail.
    pub stall_timeout: Span,
}

impl Default for ScanConfig {
    fn default() -> Self {
        let twenty_seconds = Span(Duration::from_secs(20));
        Self {
            threads: None,
            memory: None,
            lease: twenty_seconds,
            checkpoint: Span(Duration::from_secs(60)),
            drain: twenty_seconds,
            stall_timeout: Span(Duration::from_secs(120)),
        }
    }
}

impl ScanConfig {
    /// The number of threads. The default is one for each core that the process may use, within a cgroup's
    /// quota.
    pub fn threads(&self) -> usize {
        self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get))
    }

    /// The memory budget in bytes. The default is half of what the process may use.
    pub fn memory(&self) -> u64 {
        self.memory
            .map_or_else(|| memory_limit(Path::new("/")).map_or(1 << 30, |limit| limit / 2), |size| size.0)
    }

    /// Every error in the table.
    pub fn check(&self) -> Vec<Error> {
        let mut errors = Vec::new();
        if self.threads.is_some_and(|threads| !(1..=MAX_THREADS).contains(&threads)) {
            let cause = format!("`scan.threads`: it must be 1 to {MAX_THREADS}");
            errors.push(Error::new(Code::BadConfig, cause).hint("leave it out for one a core"));
        }
        if self.lease.0 < Duration::from_secs(1) {
            errors.push(
                Error::new(Code::BadConfig, "`scan.lease`: a live node could not renew it in time")
                    .hint("set \"1s\" or more"),
            );
        }
        if !(Duration::from_secs(1)..=Duration::from_secs(600)).contains(&self.checkpoint.0) {
            let cause = "`scan.checkpoint`: it must be 1 second to 10 minutes";
            errors.push(Error::new(Code::BadConfig, cause).hint("leave it out for \"1m\""));
        }
        if self.stall_timeout.0 < Duration::from_secs(1) {
            let cause = "`scan.stall_timeout`: a healthy daemon would count as stalled";
            errors.push(Error::new(Code::BadConfig, cause).hint("set \"1s\" or more"));
        }
        errors
    }
}

/// The least of the machine's memory and the limits of this process's cgroup and its parents.
fn memory_limit(root: &Path) -> Option<u64> {
    let read = |path: &Path| fs::read_to_string(root.join(path)).unwrap_or_default();
    let meminfo = read(Path::new("proc/meminfo"));
    let kibibytes = meminfo
        .lines()
        .find_map(|line| line.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse().ok());
    let mut limits: Vec<u64> = kibibytes.map(|kibibytes: u64| kibibytes << 10).into_iter().collect();
    for line in read(Path::new("proc/self/cgroup")).lines() {
        let (mount, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        limits.extend(
            groups.filter_map(|group| {
                read(&Path::new(mount).join(group).join(file)).trim().parse::<u64>().ok()
            }),
        );
    }
    limits.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files.iter().chain(&[("proc/meminfo", "MemTotal:   1000 kB\nMemFree: 1 kB\n")]) {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        memory_limit(root.path())
    }

    #[test]
    fn the_tightest_memory_limit_counts() {
        let group = ("proc/self/cgroup", "0::/pod/box\n");
        assert_eq!(limit(&[group, ("sys/fs/cgroup/pod/box/memory.max", "max\n")]), Some(1_024_000));
        assert_eq!(limit(&[group, ("sys/fs/cgroup/pod/memory.max", "500\n")]), Some(500));
        let first_version =
            [("proc/self/cgroup", "4:memory:/a\n"), ("sys/fs/cgroup/memory/memory.limit_in_bytes", "70\n")];
        assert_eq!(limit(&first_version), Some(70));
    }
}

//! Keeping downloads within the process's limit on open files.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The descriptors that are left for the database, Redis, the admin server and the bodies being compared.
const RESERVED: u64 = 256;
/// A download needs a connection and a spool file (or two DNS sockets), and may leave a connection open.
const PER_DOWNLOAD: u64 = 3;

/// Raises the limit on open files as far as `concurrency` downloads need, and returns how many it allows.
pub fn fit_concurrency(concurrency: usize) -> usize {
    let wanted = (concurrency as u64).saturating_mul(PER_DOWNLOAD).saturating_add(RESERVED);
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // Twice that, for connections that linger while they close.
    let raised = wanted.saturating_mul(2).min(maximum.unwrap_or(u64::MAX));
    if current.is_some_and(|current| current < raised) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum });
    }
    match getrlimit(Resource::Nofile).current {
        Some(limit) if limit < wanted => {
            let spare = limit - RESERVED.min(limit / 2);
            ((spare / PER_DOWNLOAD) as usize).clamp(1, concurrency)
        }
        _ => concurrency,
    }
}

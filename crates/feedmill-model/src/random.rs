//! Numbers that no other process or machine will pick.

use std::hash::{BuildHasher, RandomState};

/// Each `RandomState` has new keys, which start from the system's entropy.
pub fn unique() -> u128 {
    let state = RandomState::new();
    u128::from(state.hash_one(0)) << 64 | u128::from(state.hash_one(1))
}

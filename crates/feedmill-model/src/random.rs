//! Random numbers from the operating system.

/// 128 random bits, which are enough for an id that no other process or machine will pick.
///
/// # Panics
///
/// If the operating system has no source of random numbers.
pub fn random() -> u128 {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the operating system provides random numbers");
    u128::from_ne_bytes(bytes)
}

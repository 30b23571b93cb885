//! The values from before approved and released changes. A change back to one of them trips no guard.

use feedmill_model::Time;
use twox_hash::XxHash3_64;

use crate::Result;
use crate::snapshot::{Snapshot, block_header};

/// Longer than a season's sale.
const KEPT_DAYS: u32 = 180;
const PER_BLOCK: usize = 16 << 10;
const ENTRY_BYTES: usize = 12;

/// The hash of a key, a field and a value, and the day on which it was learned.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct FormerValue {
    hash: u64,
    day: u32,
}

#[derive(Default)]
pub struct FormerValues {
    seed: u64,
    /// In the order of their hashes.
    entries: Vec<FormerValue>,
}

impl FormerValues {
    /// The most memory that the stored values take.
    pub fn memory(snapshot: &Snapshot) -> usize {
        snapshot.head.former_values.len() * PER_BLOCK * ENTRY_BYTES
    }

    pub fn read(snapshot: &mut Snapshot, now: Time) -> Result<FormerValues> {
        let mut entries = Vec::new();
        for id in &snapshot.head.former_values {
            let data = snapshot.blocks.read(&[*id])?.pop().unwrap_or_default();
            for bytes in block_header::verify(&data)?.as_chunks::<ENTRY_BYTES>().0 {
                let [hash @ .., a, b, c, d] = *bytes;
                entries.push(FormerValue {
                    hash: u64::from_le_bytes(hash),
                    day: u32::from_le_bytes([a, b, c, d]),
                });
            }
        }
        entries.retain(|entry| entry.day + KEPT_DAYS >= day(now));
        Ok(FormerValues { seed: snapshot.head.seed, entries })
    }

    /// The hash for a record whose `field` had this JSON value.
    pub fn of_value(&self, key: &str, field: &str, value: &[u8]) -> u64 {
        [key.as_bytes(), field.as_bytes(), value]
            .iter()
            .fold(self.seed, |seed, it| XxHash3_64::oneshot_with_seed(seed, it))
    }

    /// The hash for a record that existed.
    pub fn of_record(&self, key: &str) -> u64 {
        self.of_value(key, "", b"")
    }

    /// The hash for a key that had no record.
    pub fn of_absence(&self, key: &str) -> u64 {
        self.of_value(key, "", b"null")
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn has(&self, hash: u64) -> bool {
        self.entries.binary_search_by_key(&hash, |entry| entry.hash).is_ok()
    }

    /// Stores these values together with the `learned` ones, if there are any.
    pub fn save_with(mut self, learned: Vec<u64>, snapshot: &mut Snapshot, now: Time) -> Result<()> {
        let has_expired = self.entries.is_empty() && !snapshot.head.former_values.is_empty();
        if learned.is_empty() && !has_expired {
            return Ok(());
        }
        self.entries.extend(learned.into_iter().map(|hash| FormerValue { hash, day: day(now) }));
        self.entries.sort_unstable_by_key(|entry| (entry.hash, std::cmp::Reverse(entry.day)));
        self.entries.dedup_by_key(|entry| entry.hash);
        snapshot.dropped.append(&mut snapshot.head.former_values);
        for entries in self.entries.chunks(PER_BLOCK) {
            let mut data = block_header::new_block();
            for &FormerValue { hash, day } in entries {
                data.extend(hash.to_le_bytes().into_iter().chain(day.to_le_bytes()));
            }
            snapshot.head.former_values.push(snapshot.blocks.write(block_header::finish(data))?);
        }
        Ok(())
    }
}

fn day(time: Time) -> u32 {
    (time.0 / 86_400_000) as u32
}

//! Finds a feed's stored runs in its text.

use feedmill_read::{Chunk, Predicted, Predictor};

use crate::snapshot::runs::{RunList, last_hash};
use crate::snapshot::tables::raw_table::RawHasher;
use crate::snapshot::tables::slot_table::SlotTable;

/// After this many records in a row that were in no run, the rest of the chunk is not searched.
const MOST_MISSES: usize = 1024;

/// The runs, and which of them ends with a record.
pub struct RunTable {
    pub list: RunList,
    by_last: SlotTable,
    seed: u64,
}

impl RunTable {
    pub fn new(list: RunList, seed: u64) -> RunTable {
        let runs = &list.runs;
        let hashed = (0..).zip(runs).map(|(number, run)| (spread(run.last), number));
        let is_same = |one: u32, other: u32| runs[one as usize].last == runs[other as usize].last;
        RunTable { by_last: SlotTable::of_distinct(runs.len(), hashed, is_same), list, seed }
    }

    pub fn memory(&self) -> usize {
        self.list.memory() + SlotTable::memory(self.list.runs.len())
    }

    fn ending_with(&self, record: &[u8]) -> Option<usize> {
        let last = last_hash(self.seed, record);
        self.by_last
            .find(spread(last), |run| self.list.runs[run as usize].last == last)
            .map(|run| run as usize)
    }
}

/// The table takes its bucket from the high half of a hash, and its tag from the low half.
fn spread(last: u32) -> u64 {
    u64::from(last).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Lists the runs that one chunk passes over.
pub struct RunRecogniser<'a> {
    table: &'a RunTable,
    passed: &'a mut Vec<u32>,
    /// It is made for the chunk with this fingerprint.
    hasher: Option<(u64, RawHasher)>,
    /// The run that is expected, and how often it has not come.
    next: Option<usize>,
    failures: usize,
    stride: usize,
}

impl<'a> RunRecogniser<'a> {
    /// `next` is the run that the chunk is likely to start with.
    pub fn new(table: &'a RunTable, next: Option<usize>, passed: &'a mut Vec<u32>) -> RunRecogniser<'a> {
        RunRecogniser { table, passed, hasher: None, next, failures: 0, stride: 1 }
    }

    fn expect(&mut self, run: usize) {
        (self.next, self.failures, self.stride) = (Some(run), 0, 1);
    }
}

impl Predictor for RunRecogniser<'_> {
    fn catch_up(&mut self, chunk: &Chunk) -> bool {
        let Some(fingerprint) = chunk.run_fingerprint() else { return false };
        self.hasher.take_if(|(made_for, _)| *made_for != fingerprint);
        self.hasher.get_or_insert_with(|| (fingerprint, RawHasher::new(self.table.seed, fingerprint)));
        if let Some(last) = chunk.count().checked_sub(1) {
            self.ends_run(chunk.bytes(last));
        }
        true
    }

    fn predict(&mut self, text: &[u8], following: &[u8]) -> Option<Predicted> {
        let number = self.next?;
        let run = self.table.list.runs.get(number)?;
        let (length, records) = (usize::from(run.hash.length), usize::from(run.records));
        let is_followed =
            text.get(length..).is_some_and(|after| after.iter().take(following.len()).eq(following));
        if is_followed && self.hasher.as_ref()?.1.hash(&text[..length]) == run.hash {
            self.passed.push(number as u32);
            self.expect(number + 1);
            return Some(Predicted::Run { length, records });
        }
        self.failures += 1;
        // One record that is in no run may have been in its way. Otherwise it has changed, and the next one is awaited.
        (self.next, self.stride) = match self.failures {
            2 => (Some(number + 1), (records - 1).max(1)),
            _ => (Some(number), 1),
        };
        None
    }

    fn stride(&self, misses: usize) -> Option<usize> {
        (misses < MOST_MISSES).then_some(self.stride)
    }

    fn knows_runs(&self) -> bool {
        true
    }

    fn ends_run(&mut self, record: &[u8]) -> bool {
        self.table.ending_with(record).inspect(|ended| self.expect(ended + 1)).is_some()
    }

    fn expected_length(&self) -> usize {
        let run = self.next.filter(|_| self.failures == 1).and_then(|run| self.table.list.runs.get(run));
        run.map_or(0, |run| run.hash.length.into())
    }
}

//! Reads a body with a predictor that offers every run it knows wherever it fits.

use feedmill_model::Error;
use feedmill_read::{Chunk, Link, Predicted, Predictor, RecordStream};

/// A raw record, and its line unless it was passed over.
pub type Seen = (Vec<u8>, Option<u64>);

struct Run {
    fingerprint: u64,
    bytes: Vec<u8>,
    last: Vec<u8>,
    raws: Vec<Vec<u8>>,
}

#[derive(Default)]
pub struct EagerRuns {
    known: Vec<Run>,
    fingerprint: Option<u64>,
    /// The runs that the latest chunk has passed over.
    passed: Vec<usize>,
}

impl Predictor for EagerRuns {
    fn catch_up(&mut self, chunk: &Chunk) -> bool {
        self.fingerprint = chunk.run_fingerprint();
        true
    }

    fn predict(&mut self, text: &[u8], following: &[u8]) -> Option<Predicted> {
        let number = self.known.iter().position(|run| {
            Some(run.fingerprint) == self.fingerprint
                && text.strip_prefix(&run.bytes[..]).is_some_and(|rest| rest.starts_with(following))
        })?;
        self.passed.push(number);
        Some(Predicted::Run {
            length: self.known[number].bytes.len(),
            records: self.known[number].raws.len(),
        })
    }

    fn knows_runs(&self) -> bool {
        true
    }

    fn ends_run(&mut self, record: &[u8]) -> bool {
        self.known.iter().any(|run| run.last == record)
    }
}

impl EagerRuns {
    /// Returns every record in feed order, and then knows each two that follow each other as a run.
    pub fn read(&mut self, stream: &mut dyn RecordStream, takes_pieces: bool) -> Result<Vec<Seen>, Error> {
        let (mut chunk, mut seen, mut runs) = (Chunk::default(), Vec::new(), 0);
        self.passed.clear();
        while stream.next_predicted(&mut chunk, self)? {
            self.take(&chunk, &mut runs, &mut seen);
            let Some(pieces) = takes_pieces.then(|| stream.pieces()).flatten() else { continue };
            for number in 0..pieces.count() {
                if !pieces.read(number, &mut chunk, self) || !stream.accept(&mut chunk)? {
                    break;
                }
                self.take(&chunk, &mut runs, &mut seen);
            }
            self.passed.clear();
        }
        Ok(seen)
    }

    /// `runs` counts those that have been passed over.
    fn take(&mut self, chunk: &Chunk, runs: &mut u32, seen: &mut Vec<Seen>) {
        let mut passed = std::mem::take(&mut self.passed).into_iter();
        for index in 0..=chunk.count() {
            let before = if index < chunk.count() { chunk.runs_before(index) } else { u32::MAX };
            for run in passed.by_ref().take((before - *runs) as usize) {
                seen.extend(self.known[run].raws.iter().map(|raw| (raw.clone(), None)));
                *runs += 1;
            }
            seen.extend(
                (index < chunk.count()).then(|| (chunk.raw(index).into_owned(), Some(chunk.line(index)))),
            );
        }
        let Some(fingerprint) = chunk.run_fingerprint() else { return };
        for last in 1..chunk.count() {
            let records = last - 1..last + 1;
            if chunk.link(last - 1) != Link::Alone
                && chunk.link(last) == Link::Follows
                && records.clone().all(|index| chunk.options.is_self_contained(chunk.bytes(index)))
                && let Some(text) = chunk.run_text(records.clone(), &mut Vec::new())
            {
                let raws = records.map(|index| chunk.raw(index).into_owned()).collect();
                self.known.push(Run {
                    fingerprint,
                    bytes: text.bytes.to_vec(),
                    last: text.last.to_vec(),
                    raws,
                });
            }
        }
    }
}

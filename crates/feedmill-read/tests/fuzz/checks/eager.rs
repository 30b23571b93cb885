//! Reads a body in the ways that a scan does, with a predictor that offers every record it knows wherever it fits.

use std::collections::BTreeSet;

use feedmill_model::Error;
use feedmill_read::{Chunk, Predicted, Predictor, RecordStream};

#[derive(Default)]
pub struct Eager {
    /// The fingerprint and the bytes of each record that may be predicted.
    known: BTreeSet<(u64, Vec<u8>)>,
    fingerprint: u64,
    pub predicted: usize,
    pub pieces: usize,
}

impl Predictor for Eager {
    fn catch_up(&mut self, chunk: &Chunk) -> bool {
        self.fingerprint = chunk.source().fingerprint();
        true
    }

    fn predict(&mut self, text: &[u8], following: &[u8]) -> Option<Predicted> {
        let fits = |(fingerprint, bytes): &&(u64, Vec<u8>)| {
            *fingerprint == self.fingerprint
                && text.strip_prefix(&bytes[..]).is_some_and(|rest| rest.starts_with(following))
        };
        let (_, bytes) = self.known.iter().find(fits)?;
        self.predicted += 1;
        Some(Predicted::Record(bytes.len()))
    }
}

impl Eager {
    /// Passes each chunk to `visit`, and then knows its records.
    pub fn read(
        &mut self,
        stream: &mut dyn RecordStream,
        takes_pieces: bool,
        mut visit: impl FnMut(&Chunk) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut chunk = Chunk::default();
        let mut learn = |known: &mut BTreeSet<_>, chunk: &Chunk| {
            let records = (0..chunk.count()).map(|index| chunk.bytes(index));
            let records = records.filter(|bytes| chunk.options.is_self_contained(bytes));
            known.extend(records.map(|bytes| (chunk.source().fingerprint(), bytes.to_vec())));
            visit(chunk)
        };
        while stream.next_predicted(&mut chunk, self)? {
            learn(&mut self.known, &chunk)?;
            let Some(pieces) = takes_pieces.then(|| stream.pieces()).flatten() else { continue };
            for number in 0..pieces.count() {
                if !pieces.read(number, &mut chunk, self) || !stream.accept(&mut chunk)? {
                    break;
                }
                self.pieces += 1;
                learn(&mut self.known, &chunk)?;
            }
        }
        Ok(())
    }
}

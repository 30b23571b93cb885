//! Encodes a comparison's changes as outbox payloads, and stages them.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, sync_channel};

use feedmill_diff::{Change, ChangeWriter};
use feedmill_model::{Code, Error};
use feedmill_store::{Payload, PayloadEncoder};
use rayon::ThreadPool;

use super::staging::Staging;

/// Compressing takes a third of a first scan's own thread, so the pool does it while the scan goes on.
const MAX_COMPRESSING: usize = 2;

/// A staged payload, which becomes one outbox row.
#[derive(Clone, Copy)]
pub struct StagedPayload {
    pub id: u64,
    /// How many `changes` messages it holds.
    pub messages: u64,
    /// Its size before compression.
    pub bytes: u64,
}

pub struct PayloadWriter<'a, 'lease> {
    staging: &'a Staging<'lease>,
    pool: &'a ThreadPool,
    encoder: PayloadEncoder,
    /// The payloads that the pool is compressing, oldest first.
    compressing: VecDeque<Receiver<Result<Payload, Error>>>,
    staged: Vec<StagedPayload>,
    json: Vec<u8>,
}

impl<'a, 'lease> PayloadWriter<'a, 'lease> {
    pub fn new(staging: &'a Staging<'lease>, pool: &'a ThreadPool, encoder: PayloadEncoder) -> Self {
        let (compressing, staged, json) = Default::default();
        PayloadWriter { staging, pool, encoder, compressing, staged, json }
    }

    /// Stages the last payload, and then `empty_messages` more that each hold one message without changes.
    pub fn finish(
        mut self,
        at_least_one_message: bool,
        empty_messages: usize,
    ) -> Result<Vec<StagedPayload>, Error> {
        self.stage_until(0)?;
        let last = self.encoder.finish(at_least_one_message && self.staged.is_empty());
        let empty: Vec<_> = (0..empty_messages).filter_map(|_| self.encoder.finish(true)).collect();
        last.into_iter().chain(empty).try_for_each(|payload| self.stage(payload.compress()?))?;
        Ok(self.staged)
    }

    /// Stages the oldest payloads, until only `left` are being compressed.
    fn stage_until(&mut self, left: usize) -> Result<(), Error> {
        while self.compressing.len() > left
            && let Some(oldest) = self.compressing.pop_front()
        {
            self.stage(oldest.recv().map_err(|_| Error::new(Code::Internal, "a worker panicked"))??)?;
        }
        Ok(())
    }

    fn stage(&mut self, Payload { data, messages, bytes }: Payload) -> Result<(), Error> {
        self.staged.push(StagedPayload { id: self.staging.add_payload(data)?, messages, bytes });
        Ok(())
    }
}

impl ChangeWriter for PayloadWriter<'_, '_> {
    fn write(&mut self, change: Change<'_>) -> Result<(), Error> {
        self.json.clear();
        change.write_json(&mut self.json);
        let Some(payload) = self.encoder.push(&self.json) else { return Ok(()) };
        let (sender, receiver) = sync_channel(1);
        self.pool.spawn(move || drop(sender.send(payload.compress())));
        self.compressing.push_back(receiver);
        self.stage_until(MAX_COMPRESSING)
    }
}

//! Encodes a comparison's changes as outbox payloads, and stages them.

use feedmill_diff::{Change, ChangeBuffer, ChangeWriter, OrderedJobs, write_for_history};
use feedmill_model::Error;
use feedmill_store::{Payload, PayloadEncoder, PlainPayload};
use rayon::ThreadPool;

use super::staging::Staging;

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
    compressing: OrderedJobs<Result<Payload, Error>>,
    staged: Vec<StagedPayload>,
    json: Vec<u8>,
    write_json: fn(Change, &mut Vec<u8>),
}

impl<'a, 'lease> PayloadWriter<'a, 'lease> {
    pub fn new(staging: &'a Staging<'lease>, pool: &'a ThreadPool, encoder: PayloadEncoder) -> Self {
        PayloadWriter {
            staging,
            pool,
            encoder,
            compressing: OrderedJobs::default(),
            staged: Vec::new(),
            json: Vec::new(),
            write_json: |change, out| change.write_json(out),
        }
    }

    /// A writer of what a feed's past keeps of each change.
    pub fn for_past(staging: &'a Staging<'lease>, pool: &'a ThreadPool) -> Self {
        PayloadWriter {
            write_json: write_for_history,
            ..PayloadWriter::new(staging, pool, PayloadEncoder::for_past())
        }
    }

    /// Stages the last payload, and then `empty_messages` more that each hold one message without changes.
    pub fn finish(
        mut self,
        at_least_one_message: bool,
        empty_messages: usize,
    ) -> Result<Vec<StagedPayload>, Error> {
        // A change that closes one payload opens the next, so there is a last one unless there is none at all.
        if let Some(last) = self.encoder.finish(at_least_one_message) {
            self.stage(last, None)?;
        }
        for _ in 0..empty_messages {
            self.encoder.finish(true).map_or(Ok(()), |empty| self.stage(empty, None))?;
        }
        Ok(self.staged)
    }

    /// Without a `pool`, this payload and every earlier one have been staged when it returns.
    fn stage(&mut self, payload: PlainPayload, pool: Option<&ThreadPool>) -> Result<(), Error> {
        let bytes = payload.bytes();
        self.compressing.run(
            pool,
            bytes,
            move || payload.compress(),
            |compressed| {
                let Payload { data, messages, bytes } = compressed?;
                self.staged.push(StagedPayload { id: self.staging.add_payload(data)?, messages, bytes });
                Ok(())
            },
        )
    }
}

impl ChangeWriter for PayloadWriter<'_, '_> {
    fn write(&mut self, change: Change<'_>) -> Result<(), Error> {
        self.json.clear();
        (self.write_json)(change, &mut self.json);
        self.encoder.push(&self.json).map_or(Ok(()), |full| self.stage(full, Some(self.pool)))
    }
}

impl ChangeBuffer for PayloadWriter<'_, '_> {
    fn discard(&mut self) -> Result<(), Error> {
        self.staged.clear();
        self.compressing = OrderedJobs::default();
        self.encoder.finish(false);
        Ok(())
    }
}

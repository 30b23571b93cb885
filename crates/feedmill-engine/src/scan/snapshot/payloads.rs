//! Encodes a comparison's changes as outbox payloads, and stages them.

use feedmill_diff::{Change, ChangeBuffer, ChangeWriter};
use feedmill_model::Error;
use feedmill_store::{Payload, PayloadEncoder};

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
    encoder: PayloadEncoder,
    staged: Vec<StagedPayload>,
    json: Vec<u8>,
}

impl<'a, 'lease> PayloadWriter<'a, 'lease> {
    pub fn new(staging: &'a Staging<'lease>, encoder: PayloadEncoder) -> Self {
        PayloadWriter { staging, encoder, staged: Vec::new(), json: Vec::new() }
    }

    /// Stages the last payload, and then `empty_messages` more that each hold one message without changes.
    pub fn finish(
        mut self,
        at_least_one_message: bool,
        empty_messages: usize,
    ) -> Result<Vec<StagedPayload>, Error> {
        let last = self.encoder.finish(at_least_one_message && self.staged.is_empty())?;
        self.stage(last)?;
        for _ in 0..empty_messages {
            let empty = self.encoder.finish(true)?;
            self.stage(empty)?;
        }
        Ok(self.staged)
    }

    fn stage(&mut self, payload: Option<Payload>) -> Result<(), Error> {
        if let Some(Payload { data, messages, bytes }) = payload {
            self.staged.push(StagedPayload { id: self.staging.add_payload(data)?, messages, bytes });
        }
        Ok(())
    }
}

impl ChangeWriter for PayloadWriter<'_, '_> {
    fn write(&mut self, change: Change<'_>) -> Result<(), Error> {
        self.json.clear();
        change.write_json(&mut self.json);
        let payload = self.encoder.push(&self.json)?;
        self.stage(payload)
    }
}

impl ChangeBuffer for PayloadWriter<'_, '_> {
    fn discard(&mut self) -> Result<(), Error> {
        self.staged.clear();
        self.encoder.finish(false).map(drop)
    }
}

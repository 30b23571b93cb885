//! Makes a comparison's changes into runs of messages, and stages their bodies.

use feedmill_diff::ChangeWriter;
use feedmill_model::{Error, Settings};

use super::stage::Stage;
use crate::relay::body::{Packed, Packer};

/// A run of `changes` messages that share a stored body.
pub struct Run {
    pub body: u64,
    pub messages: u64,
    pub bytes: u64,
}

pub struct Runs<'a, 'lease> {
    stage: &'a Stage<'lease>,
    packer: Packer,
    staged: Vec<Run>,
}

impl<'a, 'lease> Runs<'a, 'lease> {
    pub fn new(stage: &'a Stage<'lease>, batch: usize, settings: &Settings) -> Self {
        let meta_bytes = serde_json::to_vec(&settings.meta).map_or(0, |meta| meta.len());
        Runs { stage, packer: Packer::new(batch, meta_bytes), staged: Vec::new() }
    }

    pub fn finish(mut self, at_least_one_message: bool) -> Result<Vec<Run>, Error> {
        let last = self.packer.finish(at_least_one_message && self.staged.is_empty())?;
        self.add(last).map(|()| self.staged)
    }

    fn add(&mut self, packed: Option<Packed>) -> Result<(), Error> {
        if let Some(Packed { data, messages, bytes }) = packed {
            self.staged.push(Run { body: self.stage.add_body(data)?, messages, bytes });
        }
        Ok(())
    }
}

impl ChangeWriter for Runs<'_, '_> {
    fn write(&mut self, change: feedmill_diff::Change<'_>) -> Result<(), Error> {
        let mut json = Vec::new();
        change.write_json(&mut json);
        let change = &json[..];
        let packed = self.packer.push(change)?;
        self.add(packed)
    }
}

//! Keeps what a task sends for the feed's past too.

use feedmill_diff::{Blocks, Change, ChangeBuffer, ChangeWriter, Only, Op, View};
use feedmill_model::Error;

use super::payloads::PayloadWriter;
use super::stored::Stored;

/// Passes each change to both writers.
pub struct Recorder<'a, 'b, 'lease> {
    pub sent: &'a mut PayloadWriter<'b, 'lease>,
    pub past: &'a mut PayloadWriter<'b, 'lease>,
}

impl ChangeWriter for Recorder<'_, '_, '_> {
    fn write(&mut self, change: Change<'_>) -> Result<(), Error> {
        self.sent.write(change).and_then(|()| self.past.write(change))
    }
}

impl ChangeBuffer for Recorder<'_, '_, '_> {
    fn discard(&mut self) -> Result<(), Error> {
        self.sent.discard().and_then(|()| self.past.discard())
    }
}

/// Writes every stored record as removed. A rekey sends no removals, but its past needs them.
pub fn write_as_removed(
    stored: &Stored,
    blocks: &mut dyn Blocks,
    past: &mut dyn ChangeWriter,
) -> Result<(), Error> {
    struct Remover<'a>(&'a mut dyn ChangeWriter);

    impl ChangeWriter for Remover<'_> {
        fn write(&mut self, record: Change<'_>) -> Result<(), Error> {
            self.0.write(Change { op: Some(Op::Removed), ..record })
        }
    }

    let Some(head) = &stored.head else { return Ok(()) };
    let view = View { only: Only::All, search: None, undo: None, within: None, page: None };
    view.write(head, stored.merge_head.as_deref(), blocks, &mut Remover(past))
}

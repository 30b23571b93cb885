//! The outbox, where committed messages wait for delivery and are retained after it.

mod backlog;
mod handover;
mod numbering;
mod payload;
mod printing;
mod retention;
mod routing;
mod rows;
mod sequence;

pub use self::backlog::Backlog;
pub use self::handover::{Courier, Handover};
pub use self::payload::{DecodedRow, Payload, PayloadEncoder, PlainPayload};
pub use self::routing::Destination;
pub(crate) use self::rows::{Insert, message_count};
pub use self::rows::{NewOutboxRow, Outbox, OutboxRow};
pub use self::sequence::SINK_QUEUE;
pub(crate) use self::sequence::raise as raise_last_seq;

//! The words every other crate shares. Nothing here does I/O.
//!
//! [`Settings`] describe a feed, a scan of it ends in an [`Outcome`] or a [`Error`], the app hears
//! of it through a [`Message`], and answers with a [`Command`].

mod command;
mod error;
mod mask;
mod message;
mod random;
mod scan;
mod settings;
mod units;

pub use command::{Action, Command, Verb};
pub use error::{Code, Error};
pub use mask::{clip, mask_url, printable};
pub use message::{EncodedMessage, Event, Message, MoveCause, WindowTotals};
pub use random::unique;
pub use scan::{FeedStats, Hold, Identity, MAX_PROBLEMS, Outcome, Problem, Problems, Reason, Stats};
pub use settings::{Format, Mode, Names, SETTINGS, Setting, SettingKind, Settings, closest};
pub use units::{Every, Share, Size, Span, Time};

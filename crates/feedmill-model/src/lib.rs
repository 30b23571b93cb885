//! The types that every other crate shares. Nothing here reads a file or uses the network.
//!
//! [`Settings`] describe a feed. A scan of it ends in an [`Outcome`] or an [`Error`]. The app learns of that through
//! a [`Message`], and asks for work with a [`Command`].
//!
//! ```
//! use feedmill_model::{Action, Command, Principal, Via};
//!
//! let json = br#"{"op":"put","feed":{"id":"shop","url":"https://shop.example/f?key=abc"}}"#;
//! let command = Command::parse(json, Principal::admin(Via::Redis, None));
//! let Ok(Action::Put(settings)) = command.action else { panic!("the command is valid") };
//! assert_eq!(settings.url().to_string(), "https://shop.example/f?key=***");
//! ```

mod clock;
mod error;
mod hint;
mod merge;
mod random;
mod redact;
mod scan;
mod settings;
mod signatures;
mod text;
mod units;
mod wire;

pub use clock::Clock;
pub use error::{Code, Error};
pub use hint::{Fix, Hint, toml_key};
pub use merge::{MergeInput, Override, SupplementEvent};
pub use random::random;
pub use redact::Redactor;
pub use scan::hold::{ClearCause, GuardFinding, GuardSample, HeldFinding, Hold, ScanHold, Verdict};
pub use scan::identity::{ChosenSheet, GuessedEncoding, Identity, Mapping, PartChoices, SaleClock};
pub use scan::links::{FeedLinks, HubLink};
pub use scan::outcome::{FeedStats, Outcome, Reason, Stats};
pub use scan::problem::{MAX_LISTED_PROBLEMS, MAX_PROBLEMS, Problem, Problems};
pub use scan::wholeness::{Revisit, SETTLING_TIME};
pub use settings::defaults::{Author, Defaults, Table};
pub use settings::file_pattern::FilePattern;
pub use settings::guards::{Guard, GuardKind, Guards, HoldScope};
pub use settings::patch::Patch;
pub use settings::secrets::{
    Body, CredentialHosts, Headers, MAX_HOST_BYTES, MaskedUrl, Secret, Sensitive, expand_variables,
};
pub use settings::source_types::{OAuth2, PageRules, Pages, S3, Urls};
pub use settings::table::{Affects, SETTINGS, Setting, SettingKind, Settings};
pub use settings::types::{FieldRule, Format, Mode, Names, Paths, ShapeName};
pub use signatures::unsigned_pairs;
pub use text::{clip, closest, printable};
pub use units::{Every, Share, Size, Span, Time, millis};
pub use wire::access::{Permission, Principal, Role, Via};
pub use wire::command::{Action, Command, Decision, Verb};
pub use wire::message::{ChangeCause, EncodedMessage, Event, Message, MoveCause, WindowTotals};
pub use wire::route::{Route, RouteFacts};

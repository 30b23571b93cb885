//! Colours, and whether a stream gets them.

use std::fmt::Display;

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};

pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

/// Whether the stream is a terminal that shows colours, allowing for `NO_COLOR` and the like.
pub fn has_colour(stream: &impl RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}

/// Styles text for one stream. The default adds no styles.
#[derive(Clone, Copy, Default)]
pub struct Painter {
    has_colour: bool,
}

impl Painter {
    pub fn for_stream(stream: &impl RawStream) -> Painter {
        Painter { has_colour: has_colour(stream) }
    }

    pub fn paint(self, text: impl Display, style: Style) -> String {
        if self.has_colour { format!("{style}{text}{style:#}") } else { text.to_string() }
    }
}

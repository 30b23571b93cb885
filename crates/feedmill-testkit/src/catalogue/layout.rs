//! The file formats that a catalogue can be written in.

/// How a catalogue is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// `<product>` elements, one child to a line, under a `created_at` that changes with every version.
    Xml,
    /// RFC 4180 quoting and LF line ends.
    Csv,
}

impl Layout {
    /// Every layout, for tests that run on each.
    pub const ALL: [Layout; 2] = [Layout::Xml, Layout::Csv];

    /// The file extension, without a dot.
    pub fn extension(self) -> &'static str {
        match self {
            Layout::Xml => "xml",
            Layout::Csv => "csv",
        }
    }
}

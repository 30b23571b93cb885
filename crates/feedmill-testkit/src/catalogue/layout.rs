//! The file formats that a catalogue can be written in.

/// How a catalogue is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// `<product>` elements, one child to a line, under a `created_at` that changes with every version.
    Xml,
    /// RFC 4180 quoting and LF line ends.
    Csv,
    /// One compact array of objects, with the values of CSV.
    Json,
    /// The same objects, one to a line.
    JsonLines,
}

impl Layout {
    /// Every layout, for tests that run on each.
    pub const ALL: [Layout; 4] = [Layout::Xml, Layout::Csv, Layout::Json, Layout::JsonLines];

    /// The file extension, without a dot.
    pub fn extension(self) -> &'static str {
        match self {
            Layout::Xml => "xml",
            Layout::Csv => "csv",
            Layout::Json => "json",
            Layout::JsonLines => "jsonl",
        }
    }
}

//! Words for people. Data goes to standard output, and all else to standard error.

mod changes;
mod progress;
mod words;

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, StdoutLock, Write};

use feedmill_model::{Code, Error, Problems, printable};
use serde::Serialize;

pub use self::changes::Printer;
pub use self::progress::with_progress;
pub use self::words::{ago, count, counted, duration, problem, size, summary, table};

const CLOSED: &str = "standard output was closed";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Output {
    Text,
    Jsonl,
}

#[derive(Clone, Copy)]
pub enum Colour {
    Red = 31,
    Green = 32,
    Yellow = 33,
    Bold = 1,
    Dim = 2,
}

pub fn has_colour(stream: &impl IsTerminal) -> bool {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    stream.is_terminal() && !is_set("NO_COLOR") && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub fn paint(text: impl Display, colour: Colour, is_on: bool) -> String {
    if is_on { format!("\x1b[{}m{text}\x1b[0m", colour as u8) } else { text.to_string() }
}

/// Writes to standard output through a buffer.
pub fn print(write: impl FnOnce(&mut BufWriter<StdoutLock>) -> io::Result<()>) -> Result<(), Error> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    write(&mut out).and_then(|()| out.flush()).map_err(unwritable)
}

pub fn print_json<T: Serialize>(lines: impl IntoIterator<Item = T>) -> Result<(), Error> {
    print(|out| {
        lines.into_iter().try_for_each(|line| {
            serde_json::to_writer(&mut *out, &line)?;
            writeln!(out)
        })
    })
}

pub fn unwritable(error: io::Error) -> Error {
    let cause = match error.kind() {
        ErrorKind::BrokenPipe => CLOSED.to_owned(),
        _ => format!("cannot write the output: {error}"),
    };
    Error::new(Code::Output, cause).hint("changes that were stored and not printed come first next time")
}

/// Whether the reader of our output has left, as `head` does.
pub fn is_closed(error: &Error) -> bool {
    error.code == Code::Output && error.message == CLOSED
}

/// One line on standard error. It may hold a feed's text.
pub fn say(line: impl Display) {
    // Unlike `eprintln!`, this does not panic when nobody is reading.
    let _ = writeln!(io::stderr(), "{}", printable(&line.to_string()));
}

fn labelled(label: &str, colour: Colour, text: &str) {
    let _ = writeln!(io::stderr(), "{} {}", paint(label, colour, has_colour(&io::stderr())), printable(text));
}

pub fn warn(text: &str) {
    labelled("warning:", Colour::Yellow, text);
}

pub fn hint(text: &str) {
    labelled("  hint:", Colour::Bold, text);
}

pub fn error(error: &Error) {
    labelled("error:", Colour::Red, &format!("{}: {}", error.code, error.message));
    if let Some(place) = &error.place {
        labelled("    at:", Colour::Bold, place);
    }
    error.hint.as_deref().map(hint);
}

/// A warning for each kind of problem, with its first case.
pub fn warn_of(problems: &Problems) {
    for (code, times) in &problems.counts {
        let first = problems.samples.iter().find(|problem| problem.code == *code);
        let first = first.map(|problem| format!(": {}", self::problem(problem))).unwrap_or_default();
        warn(&format!("{code} ({}){first}", counted(*times, "time")));
    }
}

//! Writes data to standard output, and errors, warnings and summaries to standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};

use anstyle::Style;
use feedmill_deliver::output_error;
use feedmill_model::{Error, Fix, Problems, printable};
use serde::Serialize;

use super::fixes::as_flags;
use super::format::{self, counted};
use super::style::{BOLD, Painter, RED, YELLOW};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    Text,
    Jsonl,
}

/// Writes to standard output through a buffer.
pub fn print(write: impl FnOnce(&mut BufWriter<StdoutLock>) -> io::Result<()>) -> Result<(), Error> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    write(&mut out).and_then(|()| out.flush()).map_err(output_error)
}

pub fn print_json<T: Serialize>(lines: impl IntoIterator<Item = T>) -> Result<(), Error> {
    print(|out| {
        lines.into_iter().try_for_each(|line| {
            serde_json::to_writer(&mut *out, &line)?;
            writeln!(out)
        })
    })
}

pub fn print_table<const WIDTH: usize>(rows: &[[String; WIDTH]]) -> Result<(), Error> {
    print(|out| format::table(rows, out))
}

/// One line on standard error. It may hold a feed's text.
pub fn say(line: impl Display) {
    // Unlike `eprintln!`, this does not panic when nobody is reading.
    let _ = writeln!(io::stderr(), "{}", printable(&line.to_string()));
}

fn labelled(label: &str, style: Style, text: &str) {
    let _ = writeln!(
        io::stderr(),
        "{} {}",
        Painter::for_stream(&io::stderr()).paint(label, style),
        printable(text)
    );
}

pub fn warn(text: &str) {
    labelled("warning:", YELLOW, text);
}

pub fn hint(text: &str) {
    labelled("  hint:", BOLD, text);
}

pub fn error(error: &Error) {
    labelled("error:", RED, &format!("{}: {}", error.code, error.message));
    if let Some(place) = &error.place {
        labelled("    at:", BOLD, place);
    }
    advise(error.hint.as_deref(), &error.fixes);
}

fn advise(text: Option<&str>, fixes: &[Fix]) {
    text.map(hint);
    as_flags(fixes).inspect(|flags| labelled(" flags:", BOLD, flags));
}

/// A warning for each kind of problem, with its first case.
pub fn warn_of(problems: &Problems) {
    for (code, times) in &problems.counts {
        let first = problems.samples.iter().find(|problem| problem.code == *code);
        let example = first.map(|problem| format!(": {}", format::problem(problem))).unwrap_or_default();
        warn(&format!("{code} ({}){example}", counted(*times, "time")));
        first.inspect(|problem| advise(problem.hint.as_deref(), &problem.fixes));
    }
}

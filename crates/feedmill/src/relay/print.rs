//! The stdout sink. A row counts as sent once it is flushed.

use std::io::{self, BufWriter, Write};

use feedmill_model::{Error, Time};
use feedmill_store::{FeedNo, OutboxRow, Store};

use super::body::Unpacked;
use crate::terminal::{Printer, unwritable};
use crate::threads::off_thread;

#[derive(Clone, Copy)]
pub enum Form {
    /// One message a line.
    Messages,
    /// One change a line, and no other messages.
    Changes(Printer),
}

/// Prints the next rows of one feed or of all, and returns how many messages they held.
pub async fn print_next(store: &Store, feed: Option<FeedNo>, form: Form) -> Result<u64, Error> {
    let rows = store.unprinted(feed).await?;
    if rows.is_empty() {
        return Ok(0);
    }
    let messages = rows.iter().map(|row| row.messages).sum();
    let (printed, result) = off_thread(move || {
        let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        let mut printed = Vec::new();
        let result =
            rows.iter().try_for_each(|row| print(row, form, &mut out).map(|()| printed.push(row.no)));
        Ok((printed, result))
    })
    .await?;
    store.mark_printed(&printed, Time::now()).await?;
    result.map(|()| messages)
}

fn print(row: &OutboxRow, form: Form, out: &mut impl Write) -> Result<(), Error> {
    let row = Unpacked::new(row)?;
    match form {
        Form::Changes(printer) => row.changes().try_for_each(|change| printer.change(change, out)),
        Form::Messages => row
            .messages()?
            .iter()
            .try_for_each(|message| out.write_all(&message.json).and_then(|()| out.write_all(b"\n"))),
    }
    .and_then(|()| out.flush())
    .map_err(unwritable)
}

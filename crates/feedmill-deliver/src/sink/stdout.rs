//! The standard output sink. A row counts as sent once it has been flushed.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::sync::Arc;
use std::sync::mpsc::sync_channel;

use feedmill_model::{Code, Error, Time};
use feedmill_store::{DecodedRow, FeedNo, LeaderRole, Node, OutboxRow};

use super::step::{Step, quarantine};
use crate::blocking;

const CLOSED: &str = "standard output was closed";
/// Fewer bytes are not worth a thread.
const DECODED_AHEAD_FROM: u64 = 1 << 20;
/// A step ends after this many reads of the outbox, so that its caller can stop or show progress.
const READS_PER_STEP: usize = 16;

/// Writes one change, which it is given as compact JSON.
type PrintChange = dyn Fn(&[u8], &mut dyn Write) -> io::Result<()> + Send + Sync;

/// What standard output gets.
#[derive(Clone)]
pub enum Format {
    /// Every listed feed's messages, one on each line. Only one process at a time prints these.
    Messages,
    /// One feed's changes, each written by the function. The feed's other messages are left out.
    Changes(FeedNo, Arc<PrintChange>),
}

pub struct StdoutSink {
    pub format: Format,
}

impl StdoutSink {
    /// Prints the next rows. It must not be dropped part-way, or what it printed would be printed again.
    pub async fn step(&self, node: &Node, now: Time) -> Result<Step, Error> {
        let feed = match self.format {
            Format::Changes(feed, _) => Some(feed),
            Format::Messages if node.roles().take(LeaderRole::Print).await? => None,
            Format::Messages => return Ok(Step::NotLeader),
        };
        let outbox = node.store().outbox();
        let mut rows = outbox.unprinted(feed).await?;
        let mut sent = None;
        for reads_left in (0..READS_PER_STEP).rev() {
            let Some(last) = rows.last().map(|row| row.no) else { break };
            // The rows of several feeds may become visible out of order, so only one feed's can be read ahead.
            let ahead = feed.filter(|_| reads_left > 0 && bytes(&rows) >= DECODED_AHEAD_FROM);
            let reading = async {
                match ahead {
                    Some(feed) => outbox.unprinted_after(feed, last).await,
                    None => Ok(Vec::new()),
                }
            };
            let (step, next) = tokio::join!(self.print_rows(node, rows, now), reading);
            match step? {
                (Step::Sent(messages), true) => *sent.get_or_insert(0) += messages,
                (step, _) => return Ok(step),
            }
            rows = next?;
        }
        Ok(sent.map_or(Step::Idle, Step::Sent))
    }

    /// Also returns whether all the rows were printed.
    async fn print_rows(&self, node: &Node, rows: Vec<OutboxRow>, now: Time) -> Result<(Step, bool), Error> {
        node.store().check_schema().await?;
        let format = self.format.clone();
        let (rows, printed, result) = blocking::run(move || {
            let mut printed = Vec::new();
            let result = print_all(&rows, &format, &mut printed);
            Ok((rows, printed, result))
        })
        .await?;
        node.store().outbox().mark_printed(&printed, now).await?;
        match result {
            Ok(()) => Ok((Step::Sent(rows.iter().map(|row| row.messages).sum()), true)),
            Err(error) if error.code == Code::Output => Err(error),
            Err(cause) => Ok((quarantine(node.store(), rows[printed.len()].no, cause, now).await?, false)),
        }
    }
}

fn bytes(rows: &[OutboxRow]) -> u64 {
    rows.iter().map(|row| row.bytes).sum()
}

/// Adds the number of each row to `printed` once it is out. Many are decompressed on a second thread meanwhile.
fn print_all(rows: &[OutboxRow], format: &Format, printed: &mut Vec<i64>) -> Result<(), Error> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let mut print = |(no, decoded): (i64, Result<DecodedRow, Error>)| {
        print(&decoded?, format, &mut out).map(|()| printed.push(no))
    };
    let mut decoded = rows.iter().map(|row| (row.no, row.decode()));
    if bytes(rows) < DECODED_AHEAD_FROM {
        return decoded.try_for_each(print);
    }
    std::thread::scope(|scope| {
        let (sender, receiver) = sync_channel(1);
        scope.spawn(move || decoded.all(|row| sender.send(row).is_ok()));
        receiver.into_iter().try_for_each(&mut print)
    })
}

fn print(row: &DecodedRow, format: &Format, out: &mut impl Write) -> Result<(), Error> {
    let written = match format {
        Format::Changes(_, print) => row.changes().try_for_each(|change| print(change, out)),
        Format::Messages => row
            .messages()?
            .iter()
            .try_for_each(|it| out.write_all(&it.json).and_then(|()| out.write_all(b"\n"))),
    };
    written.and_then(|()| out.flush()).map_err(output_error)
}

/// The error for a write to standard output that failed.
pub fn output_error(error: io::Error) -> Error {
    let cause = match error.kind() {
        ErrorKind::BrokenPipe => CLOSED.to_owned(),
        _ => format!("cannot write the output: {error}"),
    };
    Error::new(Code::Output, cause).hint("changes that were stored and not printed come first next time")
}

/// Whether the error means that the reader of standard output has closed it, as `head` does.
pub fn is_closed_output(error: &Error) -> bool {
    error.code == Code::Output && error.message == CLOSED
}

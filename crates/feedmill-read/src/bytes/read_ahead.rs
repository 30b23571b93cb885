//! Reads a stream on a thread of its own, so that decompression overlaps with the scan.

use std::io::{self, Read};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::thread;

use feedmill_model::{Code, Error};

use super::stream::read_full;

const BUFFER: usize = 256 << 10;
const BUFFERS_AHEAD: usize = 8;

/// The most bytes that the thread can be ahead: the queue, and a buffer at each end of it.
pub const MAX_BYTES_AHEAD: u64 = (BUFFER * (BUFFERS_AHEAD + 2)) as u64;

/// Reads what the thread has produced. Dropping it stops the thread.
pub struct ReadAhead {
    full: Receiver<io::Result<Vec<u8>>>,
    used: Sender<Vec<u8>>,
    current: Vec<u8>,
    position: usize,
    ended: bool,
}

/// The thread's end of the queue of buffers.
pub struct Producer {
    full: SyncSender<io::Result<Vec<u8>>>,
    used: Receiver<Vec<u8>>,
}

impl ReadAhead {
    pub fn spawn(work: impl FnOnce(&Producer) -> io::Result<()> + Send + 'static) -> io::Result<ReadAhead> {
        let (fill, full) = sync_channel(BUFFERS_AHEAD);
        #[expect(clippy::disallowed_methods, reason = "only the buffers that were filled come back")]
        let (used, reuse) = channel();
        let producer = Producer { full: fill, used: reuse };
        // An empty buffer marks the end of the data, so that a thread that dies is reported as an error.
        let run = move || drop(producer.full.send(work(&producer).map(|()| Vec::new())));
        thread::Builder::new().name("unpack".into()).spawn(run).map_err(|error| stopped(&error))?;
        Ok(ReadAhead { full, used, current: Vec::new(), position: 0, ended: false })
    }
}

impl Producer {
    pub fn copy(&self, mut input: impl Read) -> io::Result<()> {
        loop {
            let mut buffer = self.used.try_recv().unwrap_or_default();
            buffer.resize(BUFFER, 0);
            let length = read_full(&mut input, &mut buffer)?;
            buffer.truncate(length);
            if length == 0 || self.full.send(Ok(buffer)).is_err() || length < BUFFER {
                return Ok(());
            }
        }
    }
}

impl Read for ReadAhead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position == self.current.len() && !self.ended {
            let next = self.full.recv().map_err(|error| stopped(&error))??;
            self.ended = next.is_empty();
            self.position = 0;
            drop(self.used.send(std::mem::replace(&mut self.current, next)));
        }
        let length = (&self.current[self.position..]).read(buffer)?;
        self.position += length;
        Ok(length)
    }
}

fn stopped(error: &dyn std::error::Error) -> io::Error {
    io::Error::other(Error::new(Code::Internal, format!("the unpacking thread failed: {error}")))
}

//! Keeps a connection from reading far ahead of its downloads.
//!
//! Left alone, hyper grows an HTTP/1 read buffer to 408 KiB, and buffers a whole HTTP/2 window. Its own limits
//! would also cap the size of a reply's headers, and the speed of a distant server. A paced connection leaves
//! the unread bytes in the socket instead, so that TCP slows the server down.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll};

use feedmill_spool::Allowance;
use futures_util::task::AtomicWaker;
use hyper_util::client::legacy::connect::{Connected, Connection};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf, Take};

use crate::body::budget::DownloadBudget;

/// How much a server may send on one HTTP/2 connection before the downloads have taken any of it.
pub const HTTP2_WINDOW: u32 = 5 << 20;
/// What an HTTP/1 connection holds without pacing: one full buffer is being written while the next is read.
const HTTP1_READ_AHEAD: usize = 1 << 20;
/// A connection asks to read ahead only once it has filled its buffer this often, which a poll never does.
const BURSTS_BEFORE_READ_AHEAD: usize = 4;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Lets downloads stop their connection from reading. Each reply carries its connection's as an extension.
#[derive(Clone, Default)]
pub struct Pacer(Arc<Pauses>);

#[derive(Default)]
struct Pauses {
    count: AtomicUsize,
    reader: AtomicWaker,
}

/// Stops a paced connection from reading until it is dropped.
pub struct Pause(Arc<Pauses>);

impl Pacer {
    pub fn pause(&self) -> Pause {
        self.0.count.fetch_add(1, SeqCst);
        Pause(Arc::clone(&self.0))
    }

    fn is_paused(&self, context: &Context<'_>) -> bool {
        if self.0.count.load(SeqCst) == 0 {
            return false;
        }
        self.0.reader.register(context.waker());
        // The last pause may have ended before the waker was in place.
        self.0.count.load(SeqCst) > 0
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        if self.0.count.fetch_sub(1, SeqCst) == 1 {
            self.0.reader.wake();
        }
    }
}

/// An open connection, above its TLS.
pub struct PacedStream {
    stream: Take<Box<dyn Stream>>,
    is_http2: bool,
    is_proxy: bool,
    pacer: Pacer,
    /// The most that is read in one go. hyper doubles its buffer whenever a read fills it, so this is one byte less.
    burst_limit: usize,
    burst_bytes: usize,
    bursts: usize,
    /// Once granted, it is kept until the connection closes, because hyper keeps its buffer for as long.
    read_ahead: Allowance,
    is_paced: bool,
}

impl PacedStream {
    /// `is_proxy` says that the peer is an HTTP proxy, which needs the whole URL in each request.
    pub fn new(stream: Box<dyn Stream>, is_http2: bool, is_proxy: bool, budget: &DownloadBudget) -> Self {
        Self {
            stream: stream.take(0),
            is_http2,
            is_proxy,
            pacer: Pacer::default(),
            burst_limit: budget.buffer_bytes - 1,
            burst_bytes: 0,
            bursts: 0,
            read_ahead: budget.read_ahead.allowance(),
            is_paced: true,
        }
    }

    fn end_burst(&mut self) {
        self.burst_bytes = 0;
        self.bursts = self.bursts.saturating_add(1);
        let needed = if self.is_http2 { HTTP2_WINDOW as usize } else { HTTP1_READ_AHEAD };
        self.is_paced = self.bursts < BURSTS_BEFORE_READ_AHEAD || !self.read_ahead.grow_to(needed);
    }

    fn inner(&mut self) -> Pin<&mut dyn Stream> {
        Pin::new(&mut **self.stream.get_mut())
    }
}

impl AsyncRead for PacedStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.is_paced {
            return self.inner().poll_read(context, buffer);
        }
        if self.pacer.is_paused(context) {
            return Poll::Pending;
        }
        if self.burst_bytes >= self.burst_limit {
            self.end_burst();
            // HTTP/2 reads until the socket is empty, so its downloads need a turn in which to pause it.
            if self.is_http2 {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
        }
        let before = buffer.filled().len();
        let limit = self.burst_limit;
        self.stream.set_limit(limit as u64);
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        self.burst_bytes =
            if read.is_ready() { self.burst_bytes + buffer.filled().len() - before } else { 0 };
        read
    }
}

impl AsyncWrite for PacedStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.inner().poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.inner().poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.get_ref().is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.inner().poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.inner().poll_shutdown(context)
    }
}

impl Connection for PacedStream {
    fn connected(&self) -> Connected {
        let connected = Connected::new().proxy(self.is_proxy).extra(self.pacer.clone());
        if self.is_http2 { connected.negotiated_h2() } else { connected }
    }
}

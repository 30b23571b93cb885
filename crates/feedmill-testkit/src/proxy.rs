//! A TCP proxy on loopback, which can go silent or lead somewhere else.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

/// Forwards connections to a loopback port. It closes them all when it is dropped.
pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    swallowed: AtomicU64,
}

#[derive(Default)]
struct State {
    target: u16,
    freezes_new: bool,
    is_closed: bool,
    links: Vec<Arc<Link>>,
}

/// A client's connection, and the one to the server that belongs to it.
struct Link {
    client: TcpStream,
    /// `None` if the link was frozen from the start.
    server: Option<TcpStream>,
    is_frozen: AtomicBool,
}

impl Proxy {
    /// Starts a proxy to the loopback port `target`.
    pub fn to(target: u16) -> Proxy {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        let port = listener.local_addr().expect("a bound port").port();
        let shared = Arc::new(Shared::default());
        shared.state().target = target;
        let accepting = Arc::clone(&shared);
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !accepting.state().is_closed) {
                let Some(link) = accepting.link(client) else { continue };
                let shared = Arc::clone(&accepting);
                thread::spawn(move || shared.serve(&link));
            }
        });
        Proxy { port, shared }
    }

    /// The loopback port that the proxy listens on.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// `url`, which names the current target, with the proxy's port instead.
    pub fn url_for(&self, url: &str) -> String {
        url.replacen(&format!(":{}", self.shared.state().target), &format!(":{}", self.port), 1)
    }

    /// Sends new connections to another port. Open ones stay where they are.
    pub fn point_at(&self, target: u16) {
        self.shared.state().target = target;
    }

    /// Swallows the traffic of the open connections from now on, and serves new ones. Neither side of a frozen
    /// connection learns that the other has closed it.
    pub fn freeze_open(&self) {
        self.shared.state().links.iter().for_each(|link| link.is_frozen.store(true, SeqCst));
    }

    /// Like [`freeze_open`](Self::freeze_open), but also freezes new connections until
    /// [`serve_new`](Self::serve_new).
    pub fn freeze_all(&self) {
        self.shared.state().freezes_new = true;
        self.freeze_open();
    }

    /// Serves new connections again. The frozen ones stay frozen, since they have lost data.
    pub fn serve_new(&self) {
        self.shared.state().freezes_new = false;
    }

    /// Closes both sides of the frozen connections.
    pub fn close_frozen(&self) {
        let mut state = self.shared.state();
        state.links.extract_if(.., |link| link.is_frozen.load(SeqCst)).for_each(|link| link.close());
    }

    /// How many bytes the frozen connections have swallowed.
    pub fn swallowed(&self) -> u64 {
        self.shared.swallowed.load(SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.state().is_closed = true;
        self.freeze_all();
        self.close_frozen();
        // A connection wakes the listening thread, which then ends.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

impl Shared {
    fn link(&self, client: TcpStream) -> Option<Arc<Link>> {
        let mut state = self.state();
        let server = match state.freezes_new {
            true => None,
            false => Some(TcpStream::connect((Ipv4Addr::LOCALHOST, state.target)).ok()?),
        };
        let link = Arc::new(Link { client, server, is_frozen: state.freezes_new.into() });
        state.links.push(Arc::clone(&link));
        Some(link)
    }

    fn serve(&self, link: &Arc<Link>) {
        thread::scope(|scope| {
            if let Some(server) = &link.server {
                scope.spawn(|| self.copy(link, server, Some(&link.client)));
            }
            self.copy(link, &link.client, link.server.as_ref());
        });
        if !link.is_frozen.load(SeqCst) {
            self.state().links.retain(|other| !Arc::ptr_eq(other, link));
        }
    }

    fn copy(&self, link: &Link, mut from: &TcpStream, to: Option<&TcpStream>) {
        let _ = from.set_nodelay(true);
        let destination = || to.filter(|_| !link.is_frozen.load(SeqCst));
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if let Some(mut to) = destination() {
                if to.write_all(&buffer[..length]).is_err() {
                    return link.close();
                }
            } else {
                self.swallowed.fetch_add(length as u64, SeqCst);
            }
        }
        if let Some(to) = destination() {
            let _ = to.shutdown(Shutdown::Write);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Link {
    fn close(&self) {
        for stream in self.server.iter().chain([&self.client]) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

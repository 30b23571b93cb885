//! A way to Redis on which replies can be lost.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

use memchr::memmem;

pub struct LossyProxy {
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    is_dropping: AtomicBool,
    dropped_pushes: AtomicU64,
    is_closed: AtomicBool,
}

impl LossyProxy {
    pub fn to(redis_port: u16) -> LossyProxy {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = LossyProxy { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        let shared = Arc::clone(&proxy.shared);
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.is_closed.load(SeqCst)) {
                if let Ok(redis) = TcpStream::connect(("127.0.0.1", redis_port)) {
                    let shared = Arc::clone(&shared);
                    thread::spawn(move || join(&client, &redis, &shared));
                }
            }
        });
        proxy
    }

    /// While set, Redis runs every command, but the reply to a push, and now and then another, is lost with
    /// its connection.
    pub fn drop_replies(&self, is_dropping: bool) {
        self.shared.is_dropping.store(is_dropping, SeqCst);
    }

    pub fn dropped_pushes(&self) -> u64 {
        self.shared.dropped_pushes.load(SeqCst)
    }
}

impl Drop for LossyProxy {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn join(client: &TcpStream, redis: &TcpStream, shared: &Shared) {
    let is_pushing = AtomicBool::new(false);
    let mut replies = 0;
    thread::scope(|scope| {
        scope.spawn(|| {
            copy(client, redis, |bytes| {
                is_pushing.fetch_or(memmem::find(bytes, b"XADD").is_some(), SeqCst);
                true
            });
            // What a killed daemon has sent still gets to run.
            let _ = redis.shutdown(Shutdown::Write);
        });
        copy(redis, client, |_| {
            let (is_push, is_dropping) = (is_pushing.swap(false, SeqCst), shared.is_dropping.load(SeqCst));
            shared.dropped_pushes.fetch_add(u64::from(is_push && is_dropping), SeqCst);
            replies += 1;
            !(is_dropping && (is_push || replies % 16 == 0))
        });
        let _ = client.shutdown(Shutdown::Both);
    });
}

fn copy(mut from: &TcpStream, mut to: &TcpStream, mut may_pass: impl FnMut(&[u8]) -> bool) {
    let mut buffer = vec![0; 64 << 10];
    let _ = to.set_nodelay(true);
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if !may_pass(&buffer[..length]) || to.write_all(&buffer[..length]).is_err() {
            return;
        }
    }
}

//! A daemon with its admin server on, and a client that sends exactly the headers it is given.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::Value;

use crate::harness::{Daemon, Site, wait_for};

/// The `[admin] token` of a daemon, unless its test says otherwise.
const TOKEN: &str = "the-token-of-the-tests";

pub struct Admin {
    /// What `call` and `metrics` sign in with.
    pub token: String,
    pub daemon: Daemon,
    pub address: String,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    /// The header lines, in lower case.
    pub head: String,
    pub body: String,
}

impl Admin {
    pub fn start(site: &Site) -> Admin {
        Admin::start_as(site, site.command(&["run"]))
    }

    pub fn start_as(site: &Site, mut command: Command) -> Admin {
        command.env("FEEDMILL_ADMIN_TOKEN", TOKEN);
        Admin::start_without_token(site, command)
    }

    pub fn start_without_token(site: &Site, mut command: Command) -> Admin {
        command.env("FEEDMILL_ADMIN_LISTEN", "127.0.0.1:0");
        let daemon = site.spawn(command);
        daemon.wait_for_log("started");
        let log = daemon.log();
        let address = log.split_once("is at http://").unwrap().1.split_once('/').unwrap().0.to_owned();
        Admin { daemon, address, token: TOKEN.to_owned() }
    }

    /// The address that signs in to the console.
    pub fn link(&self) -> String {
        format!("http://{}/#token={}", self.address, self.token)
    }

    /// `request` is a method and a path.
    pub fn send(&self, request: &str, headers: &[&str], body: &str) -> Answer {
        send(&self.address, request, headers, body.as_bytes())
    }

    #[track_caller]
    pub fn get(&self, route: &str) -> Value {
        self.call("GET", route, "").is(200)
    }

    pub fn call(&self, method: &str, route: &str, body: &str) -> Answer {
        self.send_as(&self.token, &format!("{method} /api/v1{route}"), body)
    }

    pub fn send_as(&self, token: &str, request: &str, body: &str) -> Answer {
        self.send(request, &[&format!("Authorization: Bearer {token}")], body)
    }

    pub fn metrics(&self) -> String {
        self.send_as(&self.token, "GET /metrics", "").body
    }

    /// Waits until a feed's view has `value` at `pointer`.
    #[track_caller]
    pub fn wait_for(&self, feed: &str, pointer: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        wait_for(&format!("{feed} has {value} at {pointer}"), || {
            Some(self.call("GET", &format!("/feeds/{feed}"), "").json())
                .filter(|view| view.pointer(pointer) == Some(&value))
        })
    }

    #[track_caller]
    pub fn scan(&self, feed: &str) {
        self.call("POST", &format!("/feeds/{feed}/scan"), "").is(202);
    }

    /// The value of one series, such as `feedmill_scans_total{outcome="held"}`.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let text = self.metrics();
        text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }
}

/// Sends a request to a server on loopback.
pub fn send(address: &str, request: &str, headers: &[&str], body: &[u8]) -> Answer {
    let mut text = format!("{request} HTTP/1.0\r\n");
    for (name, usual) in [("Host:", address), ("Content-Length:", &body.len().to_string())] {
        if !headers.iter().any(|header| header.starts_with(name)) {
            text += &format!("{name} {usual}\r\n");
        }
    }
    headers.iter().for_each(|header| text += &format!("{header}\r\n"));
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(&[text.as_bytes(), b"\r\n", body].concat()).unwrap();
    Answer::read(stream)
}

impl Answer {
    /// Reads a reply after which the connection closes.
    pub fn read(stream: TcpStream) -> Answer {
        let (mut reply, mut head, mut body) = (BufReader::new(stream), String::new(), String::new());
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(reply.read_line(&mut head).unwrap(), 0, "{head}");
        }
        reply.read_to_string(&mut body).unwrap();
        Answer { status: head[9..12].parse().unwrap(), head: head.to_lowercase(), body }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{self:?}"))
    }

    #[track_caller]
    pub fn is(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        self.json()
    }

    #[track_caller]
    pub fn fails(&self, status: u16, code: &str) {
        let error = &self.is(status)["error"];
        assert!(error["code"] == code && error["hint"].is_string(), "{error}");
    }
}

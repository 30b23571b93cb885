//! A real Redis server, private to the test that starts it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard};
use std::{fs, time::Duration};

use redis::{Client, Connection, FromRedisValue};
use serde_json::Value;

use crate::process::{Process, find_program, free_port, on_free_port};

/// A server on a loopback port, without persistence unless its arguments ask for it. It ends when dropped
/// or when the test process does.
pub struct Redis {
    process: Mutex<Process>,
    args: Vec<String>,
    port: u16,
}

impl Redis {
    /// Blocks until the server takes connections.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Starts with more arguments, such as `["--appendonly", "yes"]`.
    /// With `--sentinel` it is a Sentinel.
    pub fn start_with(args: &[&str]) -> Self {
        Self::start_in(Process::new("KILL"), args)
    }

    /// Starts a server that also takes TLS, on [`tls_port`](Self::tls_port), and uses it towards other servers.
    /// Its self-signed certificate names `host` and no address. Servers of the same `host` trust each other.
    pub fn start_tls(host: &str, args: &[&str]) -> Self {
        let process = Process::new("KILL");
        let (certificate, key) = self_signed(host);
        fs::write(process.dir().join("cert.pem"), certificate).expect("a PEM file");
        fs::write(process.dir().join("key.pem"), key).expect("a PEM file");
        let tls = format!(
            "--tls-port {} --tls-cert-file cert.pem --tls-key-file key.pem --tls-ca-cert-file cert.pem \
             --tls-auth-clients no --tls-cluster yes --tls-replication yes",
            free_port()
        );
        Self::start_in(process, &tls.split(' ').chain(args.iter().copied()).collect::<Vec<_>>())
    }

    fn start_in(mut process: Process, args: &[&str]) -> Self {
        let args: Vec<String> = args.iter().map(|&arg| arg.to_owned()).collect();
        let port = on_free_port("redis-server", |port| serve(&mut process, port, &args));
        Self { process: Mutex::new(process), args, port }
    }

    /// The URL, with the password if `--requirepass` set one.
    pub fn url(&self) -> String {
        let password = self.args.iter().skip_while(|arg| *arg != "--requirepass").nth(1);
        let login = password.map(|password| format!(":{password}@")).unwrap_or_default();
        format!("redis://{login}127.0.0.1:{}", self.port)
    }

    /// The loopback port, which stays the same across restarts.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The port for TLS, if the server has one.
    pub fn tls_port(&self) -> Option<u16> {
        self.args.iter().skip_while(|arg| *arg != "--tls-port").nth(1)?.parse().ok()
    }

    /// The certificate of a server from [`start_tls`](Self::start_tls), which a client must trust.
    pub fn ca_file(&self) -> PathBuf {
        self.process().dir().join("cert.pem")
    }

    /// The id of the server's process.
    pub fn pid(&self) -> u32 {
        self.process().pid()
    }

    /// Opens a new blocking connection.
    pub fn connection(&self) -> Connection {
        let client = Client::open(self.url()).expect("a Redis URL");
        loop {
            match client.get_connection_with_timeout(Duration::from_secs(30)) {
                // Linux does not restart a read with a timeout after a signal, and the `redis` crate does not either.
                Err(error) if error.to_string().contains("Interrupted system call") => {}
                connection => return connection.expect("Redis takes connections"),
            }
        }
    }

    /// Runs one command, such as `["XLEN", "feedmill:events"]`.
    pub fn query<T: FromRedisValue>(&self, command: &[&str]) -> T {
        let reply = redis::cmd(command[0]).arg(&command[1..]).query(&mut self.connection());
        reply.unwrap_or_else(|error| panic!("{command:?}: {error}"))
    }

    /// The JSON in the field `data` of each entry of a stream, oldest first.
    pub fn stream(&self, key: &str) -> Vec<Value> {
        let entries: Vec<(String, (String, String))> = self.query(&["XRANGE", key, "-", "+"]);
        let message = |(_, (field, data)): (String, (String, String))| {
            assert_eq!(field, "data");
            serde_json::from_str(&data).expect("an entry holds JSON")
        };
        entries.into_iter().map(message).collect()
    }

    /// Kills the server, which loses whatever it has not persisted.
    pub fn stop(&self) {
        self.process().stop();
    }

    /// Starts again on the same port, killing the server first if need be.
    pub fn restart(&self) {
        let started = serve(&mut self.process(), self.port, &self.args);
        started.unwrap_or_else(|log| panic!("redis-server did not restart:\n{log}"));
    }

    /// Freezes the server: connections stay open and nothing is answered.
    pub fn pause(&self) {
        self.process().signal("STOP");
    }

    /// Lets the server continue after [`pause`](Self::pause).
    pub fn resume(&self) {
        self.process().signal("CONT");
    }

    fn process(&self) -> MutexGuard<'_, Process> {
        self.process.lock().unwrap()
    }
}

/// This process's certificate for `host`, and its key, as PEM.
fn self_signed(host: &str) -> (String, String) {
    static SIGNED: Mutex<BTreeMap<String, (String, String)>> = Mutex::new(BTreeMap::new());
    let sign = || {
        let signed = rcgen::generate_simple_self_signed([host.to_owned()]).expect("a certificate");
        (signed.cert.pem(), signed.signing_key.serialize_pem())
    };
    SIGNED.lock().unwrap().entry(host.to_owned()).or_insert_with(sign).clone()
}

fn serve(process: &mut Process, port: u16, args: &[String]) -> Result<(), String> {
    let mut command = Command::new(find_program("redis-server", "redis-server", Vec::new()));
    if args.iter().any(|arg| arg == "--sentinel") {
        // A Sentinel does not start without a config file to keep its state in.
        let config = process.dir().join("sentinel.conf");
        fs::write(&config, "").expect("a config file");
        command.arg(config);
    }
    command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]).args(args);
    let log = process.log_path();
    // Readiness is read from the log, because a PING could be answered by another server that took the port.
    process.start(command, |_| says_ready(&log))
}

fn says_ready(log: &Path) -> bool {
    fs::read_to_string(log)
        .is_ok_and(|text| text.contains("Ready to accept connections") || text.contains("Sentinel ID"))
}

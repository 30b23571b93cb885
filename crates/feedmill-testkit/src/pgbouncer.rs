//! A real PgBouncer with its default settings, private to the test that starts it.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::Postgres;
use crate::process::{Process, find_program, on_free_port};

/// A pooler on a loopback port. It ends when dropped or when the test process does.
pub struct PgBouncer {
    _process: Process,
    port: u16,
    server_port: u16,
}

impl PgBouncer {
    /// Starts a pooler for every database of `postgres`, and blocks until it takes connections.
    pub fn start(postgres: &Postgres) -> Self {
        let mut process = Process::new("KILL");
        let owner = process.unprivileged_owner();
        let server_port = postgres.port();
        let log = process.log_path();
        fs::write(process.dir().join("users"), r#""feedmill" """#).expect("a list of users");
        let port = on_free_port("PgBouncer", |port| {
            let config = format!(
                "[databases]\n* = host=127.0.0.1 port={server_port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
                 listen_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = users\n"
            );
            fs::write(process.dir().join("pgbouncer.ini"), config).expect("a config file");
            let mut command = Command::new(find_program("pgbouncer", "pgbouncer", vec!["/usr/sbin".into()]));
            command.arg("pgbouncer.ini").env_clear();
            if let Some((user, group)) = owner {
                command.uid(user).gid(group);
            }
            process.start(command, |_| fs::read_to_string(&log).is_ok_and(|text| text.contains("process up")))
        });
        Self { _process: process, port, server_port }
    }

    /// `url`, which names a database of the server, with the pooler's port instead.
    pub fn url_for(&self, url: &str) -> String {
        url.replacen(&format!(":{}", self.server_port), &format!(":{}", self.port), 1)
    }
}

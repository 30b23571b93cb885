//! A real PostgreSQL server, private to the tests that start it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard};

use crate::TlsFiles;
use crate::process::{Process, find_program, on_free_port, output, wait_until};

const SETTINGS: &[&str] = &[
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "fsync=off",
    "full_page_writes=off",
    "shared_buffers=32MB",
    "max_connections=300",
];

/// A server on a loopback port. It ends when dropped or when the test process does, so one can be shared
/// in a `static`, with a database for each test.
pub struct Postgres {
    programs: Programs,
    process: Mutex<Process>,
    port: u16,
    databases: AtomicU32,
}

impl Postgres {
    /// Blocks until the server takes connections.
    pub fn start() -> Self {
        // SIGQUIT is PostgreSQL's immediate shutdown, which also ends its children.
        let mut process = Process::new("QUIT");
        let programs = Programs::find(&process);
        let init = ["--pgdata=data", "--username=feedmill", "--auth=trust", "--encoding=UTF8", "--no-locale"];
        output(programs.command("initdb").args(init).arg("--no-sync"));
        let port = on_free_port("PostgreSQL", |port| programs.serve(&mut process, port));
        Self { programs, process: Mutex::new(process), port, databases: AtomicU32::new(0) }
    }

    /// Starts a read-only copy of this server, and blocks until each commit here waits for it.
    pub fn start_replica(&self) -> Postgres {
        let mut process = Process::new("QUIT");
        let programs = Programs::find(&process);
        // The name is the replica's own, since a copy of a promoted replica inherits its settings.
        let name = format!("replica_of_{}", self.port);
        let source = format!("{}?application_name={name}", self.url("postgres"));
        let copy =
            ["--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"];
        output(programs.command("pg_basebackup").args(copy).args(["-d", &source]));
        let port = on_free_port("PostgreSQL", |port| programs.serve(&mut process, port));
        self.set("synchronous_standby_names", &name);
        let is_synchronous =
            "SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync' AND state = 'streaming'";
        wait_until("the replica is synchronous", || self.sql(&self.url("postgres"), is_synchronous) == "1");
        let databases = AtomicU32::new(self.databases.load(Ordering::Relaxed));
        Self { programs, process: Mutex::new(process), port, databases }
    }

    /// Makes this replica a primary, and blocks until it takes writes.
    pub fn promote(&self) {
        self.set("synchronous_standby_names", "");
        assert_eq!(self.sql(&self.url("postgres"), "SELECT pg_promote()"), "t");
    }

    /// Changes a setting of the whole server, and blocks until new sessions have it.
    pub fn set(&self, name: &str, value: &str) {
        let url = self.url("postgres");
        self.sql(&url, &format!("ALTER SYSTEM SET {name} = '{value}'"));
        self.sql(&url, "SELECT pg_reload_conf()");
        wait_until("the setting applies", || self.sql(&url, &format!("SHOW {name}")) == value);
    }

    /// Offers TLS with this certificate, and asks clients for one from the same root.
    pub fn offer_tls(&self, files: &TlsFiles) {
        for (from, name) in
            [(&files.cert, "server.crt"), (&files.key, "server.key"), (&files.root, "root.crt")]
        {
            let path = self.programs.dir.join("data").join(name);
            fs::copy(from, &path).expect("a PEM file");
            fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).expect("a private file");
            if let Some((user, group)) = self.programs.owner {
                chown(&path, Some(user), Some(group)).expect("root may give a file away");
            }
        }
        self.set("ssl_ca_file", "root.crt");
        self.set("ssl", "on");
    }

    /// Creates an empty database and returns its URL.
    pub fn create_database(&self) -> String {
        let name = format!("test_{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.sql(&self.url("postgres"), &format!("CREATE DATABASE {name}"));
        self.url(&name)
    }

    /// Runs SQL in the database at `url` and returns its rows, a line each, with `|` between columns.
    pub fn sql(&self, url: &str, sql: &str) -> String {
        output(self.programs.command("psql").args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-d", url, "-c", sql]))
    }

    /// The database at `url` as plain SQL, which [`Postgres::sql`] can run.
    pub fn dump(&self, url: &str) -> String {
        let dump =
            output(self.programs.command("pg_dump").args(["--column-inserts", "--no-owner", "-d", url]));
        let is_sql = |line: &&str| !line.is_empty() && !line.starts_with("--") && !line.starts_with('\\');
        dump.lines().filter(is_sql).flat_map(|line| [line, "\n"]).collect()
    }

    /// The loopback port, which stays the same across restarts.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Stops the server abruptly, as a crash would. Committed data is kept.
    pub fn stop(&self) {
        self.process().stop();
    }

    /// Starts again on the same port with the same data, stopping first if need be.
    pub fn restart(&self) {
        let started = self.programs.serve(&mut self.process(), self.port);
        started.unwrap_or_else(|log| panic!("PostgreSQL did not restart:\n{log}"));
    }

    fn url(&self, database: &str) -> String {
        format!("postgres://feedmill@127.0.0.1:{}/{database}", self.port)
    }

    fn process(&self) -> MutexGuard<'_, Process> {
        self.process.lock().unwrap()
    }
}

/// PostgreSQL's programs, and where and as whom they run.
struct Programs {
    bin: PathBuf,
    dir: PathBuf,
    /// The user and group to run as when the tests run as root, because PostgreSQL refuses to run as root.
    owner: Option<(u32, u32)>,
}

impl Programs {
    fn find(process: &Process) -> Self {
        // Debian keeps the server's programs off the PATH, in a folder for each version.
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let mut debian: Vec<PathBuf> = versions.map(|version| version.path().join("bin")).collect();
        debian.sort_by(|a, b| b.cmp(a));
        let initdb = find_program("initdb", "postgresql", debian).canonicalize().expect("initdb exists");
        Self {
            bin: initdb.with_file_name(""),
            dir: process.dir().to_owned(),
            owner: process.unprivileged_owner(),
        }
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(find_program(name, "postgresql", vec![self.bin.clone()]));
        // Clear the environment, so that a developer's PGHOST or PGDATA cannot point these programs at
        // another database.
        command.current_dir(&self.dir).env_clear().env("LC_ALL", "C").env("PATH", "/usr/bin:/bin");
        if let Some((user, group)) = self.owner {
            command.uid(user).gid(group);
        }
        command
    }

    fn serve(&self, process: &mut Process, port: u16) -> Result<(), String> {
        let mut command = self.command("postgres");
        command.args(["-D", "data", "-p", &port.to_string()]);
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        process.start(command, |pid| {
            let status = fs::read_to_string(self.dir.join("data/postmaster.pid")).unwrap_or_default();
            status.starts_with(&format!("{pid}\n")) && status.lines().any(|line| line.trim() == "ready")
        })
    }
}

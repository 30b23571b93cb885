//! A real PostgreSQL server, private to the tests that start it.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard};

use crate::process::{Process, find_program, on_free_port, output};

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
        let dir = process.dir().to_owned();
        let is_root = dir.metadata().expect("the scratch folder exists").uid() == 0;
        let id = |flag| output(Command::new("id").args([flag, "nobody"])).parse().expect("a numeric id");
        let owner = is_root.then(|| (id("-u"), id("-g")));
        if let Some((user, group)) = owner {
            chown(&dir, Some(user), Some(group)).expect("root may give a folder away");
        }
        Self { bin: initdb.with_file_name(""), dir, owner }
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

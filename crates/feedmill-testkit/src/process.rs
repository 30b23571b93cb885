//! Running a server program so that neither it nor its files outlive the test process.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, thread};

const START_DEADLINE: Duration = Duration::from_secs(60);

/// A shell script that stops the server and deletes its folder when its input closes, which happens however
/// the test process ends. `Drop` is not enough, because it never runs for a static or in a killed process.
/// Each line of input is the server's process id, or is empty if no server is running.
const REAPER: &str = r#"
while read -r line; do pid=$line; done
if [ -n "$pid" ]; then
    kill -s "$1" "$pid"; kill -s CONT "$pid"
    tries=0
    while [ $((tries += 1)) -le 20 ] && kill -0 "$pid"; do sleep 0.1; done
fi
rm -rf "$2"
"#;

/// A scratch folder and the server that runs in it, if one does.
pub struct Process {
    dir: PathBuf,
    stop_signal: &'static str,
    reaper: Child,
    server: Option<Child>,
}

impl Process {
    /// `stop_signal` must end the server and its children at once.
    pub fn new(stop_signal: &'static str) -> Self {
        let dir =
            tempfile::Builder::new().prefix("feedmill-test-").tempdir().expect("a scratch folder").keep();
        let mut shell = Command::new("sh");
        shell.args(["-c", REAPER, "reaper", stop_signal]).arg(&dir);
        // The reaper has its own process group, so that it survives a Ctrl-C that ends the tests.
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self { dir, stop_signal, reaper: shell.spawn().expect("sh starts"), server: None }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// When the tests run as root, gives the folder to `nobody` and returns that user and group, for a server
    /// that refuses to run as root.
    pub fn unprivileged_owner(&self) -> Option<(u32, u32)> {
        if self.dir.metadata().expect("the scratch folder exists").uid() != 0 {
            return None;
        }
        let id = |flag| output(Command::new("id").args([flag, "nobody"])).parse().expect("a numeric id");
        let user = id("-u");
        let group = id("-g");
        chown(&self.dir, Some(user), Some(group)).expect("root may give a folder away");
        Some((user, group))
    }

    /// Where the server's output goes. Each start empties it.
    pub fn log_path(&self) -> PathBuf {
        self.dir.join("server.log")
    }

    pub fn pid(&self) -> u32 {
        self.server.as_ref().expect("the server is running").id()
    }

    /// Starts the server and waits until `is_ready(pid)`. If it fails to start, the error is its log.
    pub fn start(&mut self, mut command: Command, is_ready: impl Fn(u32) -> bool) -> Result<(), String> {
        self.stop();
        let log_path = self.log_path();
        let log = File::create(&log_path).expect("a log file");
        command.current_dir(&self.dir).stdin(Stdio::null());
        command.stdout(log.try_clone().expect("a log file")).stderr(log);
        self.server = Some(command.spawn().map_err(|error| format!("{command:?}: {error}"))?);
        let pid = self.pid();
        self.tell_reaper(&pid.to_string());
        let started = Instant::now();
        while !is_ready(pid) {
            if !self.is_running() || started.elapsed() > START_DEADLINE {
                self.stop();
                return Err(fs::read_to_string(&log_path).unwrap_or_default());
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    /// Sends a signal, by its name without `SIG`.
    pub fn signal(&self, name: &str) {
        let pid = self.pid().to_string();
        Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &pid]).status().expect("sh starts");
    }

    pub fn stop(&mut self) {
        if self.is_running() {
            self.signal(self.stop_signal);
            self.signal("CONT");
        }
        if let Some(mut server) = self.server.take() {
            self.tell_reaper("");
            let _ = server.wait();
        }
    }

    fn is_running(&mut self) -> bool {
        self.server.as_mut().is_some_and(|server| matches!(server.try_wait(), Ok(None)))
    }

    fn tell_reaper(&mut self, line: &str) {
        if let Some(input) = &mut self.reaper.stdin {
            let _ = writeln!(input, "{line}");
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
        // `wait` closes the reaper's input, which makes it delete the folder.
        let _ = self.reaper.wait();
    }
}

/// Any program that runs until it is dropped, such as a job worker.
pub struct Program(Process);

impl Program {
    /// Starts the program in a temporary folder.
    pub fn start(command: Command) -> Self {
        let mut process = Process::new("KILL");
        process.start(command, |_| true).unwrap_or_else(|error| panic!("{error}"));
        Self(process)
    }

    /// Whether the program has not exited yet.
    pub fn is_running(&mut self) -> bool {
        self.0.is_running()
    }

    /// Everything that the program has written to standard output and standard error.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.0.log_path()).unwrap_or_default()).into_owned()
    }
}

/// Blocks until `condition` is true, and panics with `what` if that takes more than a minute.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < START_DEADLINE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(25));
    }
}

/// A loopback port that nothing listens on. It is below the range that the system hands out by itself, so
/// that it stays free while its server restarts.
pub fn free_port() -> u16 {
    static USED_PORTS: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    let is_new = |port: u16| USED_PORTS.lock().unwrap().insert(port);
    (0..1000)
        .map(|_| fastrand::u16(12_000..32_000))
        .find(|&port| is_new(port) && TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .expect("a free port")
}

/// Calls `start` with free ports until it succeeds, since another process may take a port first.
pub fn on_free_port(name: &str, mut start: impl FnMut(u16) -> Result<(), String>) -> u16 {
    let mut log = String::new();
    for _ in 0..3 {
        let port = free_port();
        match start(port) {
            Ok(()) => return port,
            Err(error) => log = error,
        }
    }
    panic!("{name} did not start:\n{log}");
}

/// Finds a program in `first`, then on the `PATH`.
pub fn find_program(name: &str, package: &str, first: Vec<PathBuf>) -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut candidates = first.into_iter().chain(env::split_paths(&path)).map(|dir| dir.join(name));
    candidates.find(|program| program.is_file()).unwrap_or_else(|| {
        panic!("the tests need `{name}`: install the package `{package}`, or run scripts/test")
    })
}

/// Runs a command to its end and returns what it printed.
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

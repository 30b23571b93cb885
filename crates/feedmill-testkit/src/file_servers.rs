//! vsftpd and OpenSSH, each serving a scratch folder.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::TlsFiles;
use crate::process::{Process, find_program, on_free_port, output};

/// The user that OpenSSH knows.
const SSH_USER: &str = "shop";

/// Finds a server where `scripts/install` unpacks it.
fn find_server(name: &str, package: &str) -> PathBuf {
    let unpacked = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.tools/debian/usr/sbin");
    find_program(name, package, vec![unpacked, "/usr/sbin".into()])
}

fn is_listening(port: u16) -> bool {
    TcpStream::connect(("127.0.0.1", port)).is_ok()
}

/// A server's scratch folder with a folder `files` in it, and the user and group to run the server as.
fn scratch() -> (Process, (u32, u32)) {
    let process = Process::new("TERM");
    process.unprivileged_owner();
    fs::create_dir(process.dir().join("files")).expect("a folder");
    let owner = process.dir().metadata().expect("the scratch folder exists");
    (process, (owner.uid(), owner.gid()))
}

/// A vsftpd that lets anybody read its folder.
pub struct Ftp {
    process: Process,
    scheme: &'static str,
    port: u16,
    tls: TlsFiles,
}

impl Ftp {
    /// `scheme` is `ftp`, `ftpes` or `ftps`, and `more` holds further lines of configuration. With TLS, a data
    /// connection must resume the control connection's session.
    pub fn start(scheme: &'static str, more: &str) -> Ftp {
        Ftp::with_certificate(scheme, more, TlsFiles::create())
    }

    /// Like [`start`](Self::start), with this certificate.
    pub fn with_certificate(scheme: &'static str, more: &str, tls: TlsFiles) -> Ftp {
        let (mut process, (user, group)) = scratch();
        let dir = process.dir().to_owned();
        let name = output(Command::new("id").args(["-nu", &user.to_string()]));
        let mut config = format!(
            "listen=YES\nlisten_address=127.0.0.1\nbackground=NO\nrun_as_launching_user=YES\nseccomp_sandbox=NO\n\
             anonymous_enable=YES\nftp_username={name}\nanon_root={}/files\nascii_download_enable=YES\n{more}",
            dir.display()
        );
        if scheme != "ftp" {
            let pem = [&tls.cert, &tls.key].map(|file| fs::read(file).expect("a PEM file")).concat();
            fs::write(dir.join("tls.pem"), pem).expect("a PEM file");
            config += &format!(
                "ssl_enable=YES\nallow_anon_ssl=YES\nforce_anon_data_ssl=YES\nforce_anon_logins_ssl=YES\n\
                 require_ssl_reuse=YES\nssl_ciphers=HIGH\nrsa_cert_file={}/tls.pem\nimplicit_ssl={}\n",
                dir.display(),
                if scheme == "ftps" { "YES" } else { "NO" },
            );
        }
        let port = on_free_port("vsftpd", |port| {
            let file = dir.join("vsftpd.conf");
            fs::write(&file, format!("{config}listen_port={port}\n")).expect("a config file");
            chown(&file, Some(user), Some(group)).expect("the file's owner can be set");
            let mut command = Command::new(runnable(&find_server("vsftpd", "vsftpd"), &dir));
            command.arg(file).uid(user).gid(group);
            process.start(command, |_| is_listening(port))
        });
        Ftp { process, scheme, port, tls }
    }

    /// The folder that it serves.
    pub fn folder(&self) -> PathBuf {
        self.process.dir().join("files")
    }

    /// The URL of a path within that folder.
    pub fn url(&self, path: &str) -> String {
        format!("{}://127.0.0.1:{}/{path}", self.scheme, self.port)
    }

    /// Its port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The root of its certificate.
    pub fn ca_file(&self) -> &Path {
        &self.tls.root
    }

    /// Kills the processes that serve its clients.
    pub fn cut_sessions(&self) {
        kill_descendants(self.process.pid());
    }
}

/// An OpenSSH server that offers SFTP to one user with a key.
pub struct Sftp {
    process: Process,
    owner: (u32, u32),
    port: u16,
    more: String,
}

impl Sftp {
    /// Starts it with an ECDSA host key.
    pub fn start() -> Sftp {
        let (process, owner) = scratch();
        let mut server = Sftp { process, owner, port: 0, more: String::new() };
        let dir = server.process.dir().display().to_string();
        let passwd = format!("{SSH_USER}:*:{}:{}::{dir}/files:/bin/sh\n", owner.0, owner.1);
        fs::write(format!("{dir}/passwd"), passwd).expect("a file");
        fs::write(format!("{dir}/group"), format!("{SSH_USER}:x:{}:\n", owner.1)).expect("a file");
        let public = ["ed25519", "rsa"].map(|kind| {
            fs::read(server.make_key(&format!("user-{kind}"), kind).with_extension("pub")).expect("a key")
        });
        fs::write(format!("{dir}/authorized"), public.concat()).expect("a file");
        server.make_key("host-ecdsa", "ecdsa");
        server.port = on_free_port("sshd", |port| server.run(port));
        server
    }

    /// Makes a new host key of this kind, such as `ed25519`, and restarts. Returns the key's fingerprint.
    pub fn set_host_key(&mut self, kind: &str) -> String {
        let key = self.make_key(&format!("host-{kind}"), kind);
        self.run(self.port).expect("sshd starts again");
        output(Command::new("ssh-keygen").arg("-lf").arg(key))
            .split(' ')
            .nth(1)
            .expect("a fingerprint")
            .to_owned()
    }

    /// Restarts with these further lines of configuration.
    pub fn configure(&mut self, more: &str) {
        more.clone_into(&mut self.more);
        self.run(self.port).expect("sshd starts again");
    }

    fn make_key(&self, name: &str, kind: &str) -> PathBuf {
        let path = self.process.dir().join(name);
        let _ = fs::remove_file(&path);
        output(Command::new("ssh-keygen").args(["-q", "-N", "", "-t", kind, "-f"]).arg(&path));
        chown(&path, Some(self.owner.0), Some(self.owner.1)).expect("the key's owner can be set");
        path
    }

    fn run(&mut self, port: u16) -> Result<(), String> {
        self.process.stop();
        let dir = self.process.dir().to_owned();
        let keys =
            ["host-ed25519", "host-ecdsa"].map(|name| dir.join(name)).into_iter().filter(|key| key.exists());
        let keys: String = keys.map(|key| format!("HostKey {}\n", key.display())).collect();
        let config = format!(
            "ListenAddress 127.0.0.1:{port}\n{keys}AuthorizedKeysFile {}/authorized\nStrictModes no\nUsePAM no\n\
             PasswordAuthentication no\nPidFile none\nSubsystem sftp internal-sftp\n{}\n",
            dir.display(),
            self.more,
        );
        fs::write(dir.join("sshd.conf"), config).expect("a config file");
        let mut command = Command::new(runnable(&find_server("sshd", "openssh-server"), &dir));
        command.args(["-D", "-e", "-f"]).arg(dir.join("sshd.conf")).uid(self.owner.0).gid(self.owner.1);
        // sshd refuses a locked account such as `nobody`, so it is shown a user database of its own.
        command.env("LD_PRELOAD", "libnss_wrapper.so");
        command.env("NSS_WRAPPER_PASSWD", dir.join("passwd")).env("NSS_WRAPPER_GROUP", dir.join("group"));
        self.process.start(command, |_| is_listening(port))
    }

    /// The user's home folder.
    pub fn folder(&self) -> PathBuf {
        self.process.dir().join("files")
    }

    /// The URL of a path within that folder, with the user's name.
    pub fn url(&self, path: &str) -> String {
        format!("sftp://{SSH_USER}@127.0.0.1:{}/~/{path}", self.port)
    }

    /// Its port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The text of the user's `ed25519` or `rsa` key.
    pub fn user_key(&self, kind: &str) -> String {
        fs::read_to_string(self.process.dir().join(format!("user-{kind}"))).expect("a key")
    }

    /// Kills the processes that serve its clients.
    pub fn cut_sessions(&self) {
        kill_descendants(self.process.pid());
    }
}

/// A link to the program in `dir`, or else a copy, since its own folder may be closed to the user who runs it.
fn runnable(program: &Path, dir: &Path) -> PathBuf {
    let target = dir.join("server");
    if !target.exists() && fs::hard_link(program, &target).is_err() {
        // Another process makes the copy, since no thread of this one may have it open for writing when it starts.
        output(Command::new("cp").arg(program).arg(&target));
    }
    target
}

fn kill_descendants(parent: u32) {
    let children = fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).unwrap_or_default();
    for child in children.split_whitespace() {
        kill_descendants(child.parse().expect("a process id"));
        let _ = Command::new("sh").args(["-c", r#"kill -KILL "$0" 2>/dev/null"#, child]).status();
    }
}

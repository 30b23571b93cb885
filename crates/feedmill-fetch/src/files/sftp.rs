//! The SFTP transport.

use std::fmt::Display;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use feedmill_model::{Clock, Code, Error, Fix, hint};
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use russh::client::{self, Handle, KeyboardInteractiveAuthResponse};
use russh::keys::{Algorithm, HashAlg, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate};
use russh::{cipher, kex};
use russh_sftp::client::RawSftpSession;
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::protocol::{FileAttributes, OpenFlags, StatusCode};
use tokio::time::Instant;

use crate::body::spool::{BodyWriter, Spooler};
use crate::files::connect::connect;
use crate::files::names::{MAX_LISTING_BYTES, listing_too_large, readable};
use crate::files::server::{self, FileServer, Stamp, brief, broke_off, unless_idle, unreadable};
use crate::net::network::Network;
use crate::source::file_server::FileServerSpec;
use crate::source::spec::Protocol;
use crate::{Download, FetchError, Request, Transport, errors};

/// The size of a read. A server that gives less is asked again for the rest.
const BLOCK_BYTES: u32 = 128 << 10;
/// The size of a read that every server must take.
const SAFE_READ_BYTES: u32 = 32 << 10;
/// What OpenSSH's client offers too, beyond russh's own choice.
const MORE_KEY_EXCHANGES: [kex::Name; 5] = [
    kex::ECDH_SHA2_NISTP256,
    kex::ECDH_SHA2_NISTP384,
    kex::ECDH_SHA2_NISTP521,
    kex::DH_G16_SHA512,
    kex::DH_G18_SHA512,
];
/// How many reads are in flight if the budget allows it, which fills a link of 200 MB/s with a delay of 20 ms.
const READS_AHEAD: usize = 32;
/// A server may ask several rounds of questions before it takes a password.
const MAX_PROMPT_ROUNDS: usize = 3;

pub struct SftpTransport {
    pub network: Arc<Network>,
    pub spooler: Spooler,
    pub idle_timeout: Duration,
    pub clock: Clock,
}

impl Transport for SftpTransport {
    fn fetch<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Download, FetchError>> {
        let fetching = async move {
            let Protocol::FileServer(spec) = &request.source.protocol else {
                return Err(errors::internal("the source is not an SFTP one"));
            };
            let mut ssh = self.handshake(spec, request).await?;
            if !unless_idle(self.idle_timeout, log_in(&mut ssh, spec)).await?.map_err(failed)? {
                let hint = "check `username`, and `password` or `ssh_key`";
                return Err(Error::new(Code::Login, "the server refused the login").hint(hint));
            }
            let sftp = unless_idle(self.idle_timeout, start_sftp(&ssh, self.idle_timeout)).await??;
            let spooler = &self.spooler;
            let deadline = request.deadline();
            let mut server =
                SftpServer { sftp, folder: String::new(), read_bytes: BLOCK_BYTES.into(), spooler, deadline };
            server::fetch(&mut server, spec, request, spooler, self.clock).await
        };
        Box::pin(async move { Ok(server::within_deadline(request, fetching).await?) })
    }
}

/// Accepts the `expected` key, or any if there is none, and notes which it was shown.
struct HostCheck {
    expected: Option<String>,
    shown: Arc<OnceLock<PublicKey>>,
}

impl client::Handler for HostCheck {
    type Error = russh::Error;

    async fn check_server_key(&mut self, key: &PublicKeyOrCertificate) -> Result<bool, russh::Error> {
        let key = self.shown.get_or_init(|| key.public_key());
        Ok(self.expected.as_ref().is_none_or(|expected| *expected == fingerprint(key)))
    }
}

fn fingerprint(key: &PublicKey) -> String {
    key.fingerprint(HashAlg::Sha256).to_string()
}

impl SftpTransport {
    /// A server has a key of each type, so after a wrong key it is asked for one of another type.
    async fn handshake(
        &self,
        spec: &FileServerSpec,
        request: Request<'_>,
    ) -> Result<Handle<HostCheck>, Error> {
        let server = format!("{}:{}", spec.host_name(), spec.port);
        let stored = request.session.and_then(|session| session.host_keys().get(&server).cloned());
        let expected = spec.host_key.clone().or(stored);
        let mut types = client::Config::default().preferred.key.into_owned();
        let mut first_shown = None;
        loop {
            let mut config = client::Config::default();
            config.window_size = 2 * BLOCK_BYTES * READS_AHEAD as u32;
            config.preferred.key = types.clone().into();
            config.preferred.kex.to_mut().extend(MORE_KEY_EXCHANGES);
            config.preferred.cipher.to_mut().push(cipher::AES_128_GCM);
            let socket = connect(&self.network, spec, request.typed).await?;
            let shown = Arc::new(OnceLock::new());
            let check = HostCheck { expected: expected.clone(), shown: Arc::clone(&shown) };
            let connected =
                unless_idle(self.idle_timeout, client::connect_stream(Arc::new(config), socket, check))
                    .await?;
            match (connected, shown.get(), &first_shown) {
                (Ok(ssh), key, _) => {
                    if let Some((session, key)) = request.session.zip(key) {
                        session.host_keys().insert(server, fingerprint(key));
                    }
                    return Ok(ssh);
                }
                (Err(russh::Error::UnknownKey), Some(key), _)
                    if types.iter().any(|it| is_same_type(it, &key.algorithm())) =>
                {
                    types.retain(|it| !is_same_type(it, &key.algorithm()));
                    first_shown.get_or_insert_with(|| fingerprint(key));
                }
                (Err(_), _, Some(shown)) => {
                    let cause =
                        format!("the server's host key is {shown}, and not {}", expected.unwrap_or_default());
                    let fix = Fix::new("host_key", shown.as_str());
                    let hint = hint!("if its owner confirms the new key, set {fix}", fix);
                    return Err(Error::new(Code::HostKey, cause).hint(hint));
                }
                (Err(error), ..) => return Err(failed(error)),
            }
        }
    }
}

fn is_same_type(a: &Algorithm, b: &Algorithm) -> bool {
    a == b || matches!((a, b), (Algorithm::Rsa { .. }, Algorithm::Rsa { .. }))
}

async fn log_in(ssh: &mut Handle<HostCheck>, spec: &FileServerSpec) -> Result<bool, russh::Error> {
    let user = spec.username.expose();
    if let Some(key) = &spec.ssh_key {
        let is_rsa = matches!(key.algorithm(), Algorithm::Rsa { .. });
        let hash =
            if is_rsa { ssh.best_supported_rsa_hash().await?.unwrap_or(Some(HashAlg::Sha256)) } else { None };
        if ssh
            .authenticate_publickey(user, PrivateKeyWithHashAlg::new(Arc::clone(key), hash))
            .await?
            .success()
        {
            return Ok(true);
        }
    }
    let Some(password) = spec.password.as_ref().map(|password| password.expose()) else { return Ok(false) };
    if ssh.authenticate_password(user, password).await?.success() {
        return Ok(true);
    }
    let mut reply = ssh.authenticate_keyboard_interactive_start(user, None).await?;
    for _ in 0..MAX_PROMPT_ROUNDS {
        let KeyboardInteractiveAuthResponse::InfoRequest { prompts, .. } = reply else { break };
        reply = ssh
            .authenticate_keyboard_interactive_respond(vec![password.to_owned(); prompts.len().min(1)])
            .await?;
    }
    Ok(matches!(reply, KeyboardInteractiveAuthResponse::Success))
}

async fn start_sftp(ssh: &Handle<HostCheck>, idle: Duration) -> Result<RawSftpSession, Error> {
    let channel = ssh.channel_open_session().await.map_err(failed)?;
    channel.request_subsystem(true, "sftp").await.map_err(failed)?;
    let sftp = RawSftpSession::new(channel.into_stream());
    sftp.set_timeout(idle.as_secs().max(1));
    sftp.init().await.map_err(failed).map(|_| sftp)
}

struct SftpServer<'a> {
    sftp: RawSftpSession,
    /// The folder that has been listed, with a slash at its end.
    folder: String,
    /// The most that one read asks for.
    read_bytes: AtomicU32,
    spooler: &'a Spooler,
    deadline: Instant,
}

impl SftpServer<'_> {
    /// Reads one block, which is short only at the file's end.
    async fn read_block(&self, handle: &str, offset: u64) -> Result<Vec<u8>, SftpError> {
        let mut block = Vec::new();
        while let rest @ 1.. = BLOCK_BYTES.saturating_sub(block.len() as u32) {
            let rest = rest.min(self.read_bytes.load(Relaxed));
            match self.sftp.read(handle, offset + block.len() as u64, rest).await {
                Ok(read) if read.data.len() > rest as usize => return Err(SftpError::UnexpectedPacket),
                Ok(read) if read.data.is_empty() => break,
                Ok(read) if block.is_empty() => block = read.data,
                Ok(read) => block.extend_from_slice(&read.data),
                Err(error) if is_end(&error) => break,
                Err(SftpError::Status(_)) if rest > SAFE_READ_BYTES => {
                    self.read_bytes.store(SAFE_READ_BYTES, Relaxed)
                }
                Err(error) => return Err(error),
            }
        }
        Ok(block)
    }
}

impl FileServer for SftpServer<'_> {
    async fn list(
        &mut self,
        path: &str,
        is_wanted: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<Option<Vec<String>>, Error> {
        let path = if path.is_empty() { "." } else { path };
        if self.stamp(path).await?.is_some() {
            return Ok(None);
        }
        let handle = self.sftp.opendir(path).await.map_err(|error| refused(path, error))?.handle;
        let mut names = Vec::new();
        let mut bytes = 0;
        loop {
            let files = match self.sftp.readdir(&handle).await {
                Err(error) if is_end(&error) => break,
                listed => listed.map_err(|error| refused(path, error))?.files,
            };
            bytes += 1 + files.iter().map(|file| file.filename.len() + 1).sum::<usize>();
            if bytes > MAX_LISTING_BYTES {
                return Err(listing_too_large());
            }
            names.extend(
                files
                    .into_iter()
                    .map(|file| file.filename)
                    .filter(|name| !name.contains('/') && is_wanted(name)),
            );
        }
        let _ = self.sftp.close(handle).await;
        self.folder = format!("{}/", path.trim_end_matches('/'));
        Ok(Some(names))
    }

    async fn stamp(&mut self, path: &str) -> Result<Option<Stamp>, Error> {
        let found = match self.sftp.stat(format!("{}{path}", self.folder)).await {
            Ok(found) => found.attrs,
            // The SFTP library replaces the bytes of such a name, which then names no file.
            Err(SftpError::Status(_)) if readable(path).contains(char::REPLACEMENT_CHARACTER) => {
                return Err(unreadable(path, "its name is not UTF-8").hint("ask the publisher to rename it"));
            }
            Err(SftpError::Status(it))
                if it.status_code == StatusCode::NoSuchFile && !self.folder.is_empty() =>
            {
                return Ok(None);
            }
            Err(error) => return Err(refused(path, error)),
        };
        Ok((!found.file_type().is_dir())
            .then(|| Stamp { size: found.size, modified: found.mtime.map(i64::from) }))
    }

    async fn download(&mut self, path: &str, stamp: Stamp, body: &mut BodyWriter<'_>) -> Result<(), Error> {
        let opening =
            self.sftp.open(format!("{}{path}", self.folder), OpenFlags::READ, FileAttributes::empty());
        let handle = opening.await.map_err(|error| refused(path, error))?.handle;
        let needed =
            stamp.size.map_or(u64::MAX, |size| size / u64::from(BLOCK_BYTES) + 1).min(READS_AHEAD as u64)
                as usize;
        let mut allowance = self.spooler.budget.read_ahead.allowance();
        let ahead = if allowance.grow_to(needed * BLOCK_BYTES as usize) { needed } else { 1 };
        let offsets = futures_util::stream::iter((0..).step_by(BLOCK_BYTES as usize));
        let mut blocks = offsets.map(|offset| self.read_block(&handle, offset)).buffered(ahead);
        while let Some(block) = blocks.next().await {
            let block = block.map_err(|error| match error {
                SftpError::Timeout => failed_sftp(error),
                error => broke_off(body.bytes(), &error.to_string()),
            })?;
            let is_last = block.len() < BLOCK_BYTES as usize;
            body.write_when_room(block, self.deadline).await?;
            if is_last {
                break;
            }
        }
        drop(blocks);
        self.sftp.close(handle).await.map(drop).map_err(|error| broke_off(body.bytes(), &error.to_string()))
    }
}

fn is_end(error: &SftpError) -> bool {
    matches!(error, SftpError::Status(status) if status.status_code == StatusCode::Eof)
}

fn refused(path: &str, error: SftpError) -> Error {
    match error {
        SftpError::Status(status) => unreadable(path, &status.status_code.to_string()),
        error => failed_sftp(error),
    }
}

fn failed_sftp(error: SftpError) -> Error {
    match error {
        SftpError::Timeout => Error::new(Code::Timeout, "the server did not answer a request in time")
            .hint("if it is just slow, raise `idle_timeout` under [fetch]"),
        error => failed(error),
    }
}

fn failed(cause: impl Display) -> Error {
    Error::new(Code::Connection, format!("the SFTP session failed: {}", brief(&cause.to_string())))
        .hint("check the port, and that the server offers SFTP with a modern key exchange and cipher")
}

#[cfg(test)]
mod tests;

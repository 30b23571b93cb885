//! The FTP transport, with or without TLS.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use feedmill_model::{Clock, Code, Error};
use futures_util::future::BoxFuture;
use rustls::client::Resumption;
use suppaftp::tokio::{AsyncRustlsConnector, AsyncRustlsFtpStream, AsyncRustlsStream, TransferStream};
use suppaftp::types::FileType;
use suppaftp::{Encoding, FtpError, FtpResult, Mode, Status};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use crate::body::spool::{BodyWriter, Spooler};
use crate::files::connect::connect;
use crate::files::names::{MAX_LISTING_BYTES, listing_too_large};
use crate::files::server::{self, FileServer, Stamp, brief, broke_off, unless_idle, unreadable};
use crate::net::network::Network;
use crate::source::byte_names;
use crate::source::file_server::{FileServerSpec, Scheme};
use crate::source::spec::Protocol;
use crate::{Download, FetchError, Request, Transport, errors};

/// Room for several hosts at eight tickets each. With room for just one, rustls would evict that host at once.
const TLS_TICKETS: usize = 32;

pub struct FtpTransport {
    pub network: Arc<Network>,
    pub spooler: Spooler,
    pub idle_timeout: Duration,
    pub clock: Clock,
}

impl Transport for FtpTransport {
    fn fetch<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Download, FetchError>> {
        let fetching = async move {
            let Protocol::FileServer(spec) = &request.source.protocol else {
                return Err(errors::internal("the source is not an FTP one"));
            };
            let mut server = self.log_in(spec, request).await?;
            let download = server::fetch(&mut server, spec, request, &self.spooler, self.clock).await?;
            let _ = timeout(Duration::from_secs(1), server.control.quit()).await;
            Ok(download)
        };
        Box::pin(async move { Ok(server::within_deadline(request, fetching).await?) })
    }
}

impl FtpTransport {
    async fn log_in(&self, spec: &FileServerSpec, request: Request<'_>) -> Result<FtpServer, Error> {
        let socket = connect(&self.network, spec, request.typed).await?;
        let idle = self.idle_timeout;
        let may_fall_back = socket.peer_addr().is_ok_and(|address| address.is_ipv4());
        let name = spec.host_name().trim_matches(['[', ']']);
        let mut control = match spec.scheme {
            Scheme::ImplicitTls => {
                let connecting = AsyncRustlsFtpStream::connect_secure_implicit_with_stream(
                    socket,
                    self.tls().await?,
                    name,
                );
                let mut control = unless_idle(idle, connecting).await?.map_err(failed)?;
                // Without these two, a server sends the files in the clear.
                for command in ["PBSZ 0", "PROT P"] {
                    unless_idle(idle, control.custom_command(command, &[Status::CommandOk]))
                        .await?
                        .map_err(failed)?;
                }
                control
            }
            _ => {
                unless_idle(idle, AsyncRustlsFtpStream::connect_with_stream(socket)).await?.map_err(failed)?
            }
        };
        if spec.scheme == Scheme::ExplicitTls {
            control =
                unless_idle(idle, control.into_secure(self.tls().await?, name)).await?.map_err(|error| {
                    match error {
                        FtpError::UnexpectedResponse(_) => Error::new(Code::Tls, "the server refuses TLS")
                            .hint("ask for TLS to be turned on; ftp:// would send the password in the clear"),
                        error => failed(error),
                    }
                })?;
        }
        let password = spec.password.as_ref().map_or("anonymous@", |password| password.expose());
        // The server's own words are left out, since they may repeat the credentials.
        unless_idle(idle, control.login(spec.username.expose(), password)).await?.map_err(
            |error| match error {
                FtpError::UnexpectedResponse(reply) if reply.status.code() >= 500 => Error::new(
                    Code::Login,
                    format!("the server refused the login with {}", reply.status.code()),
                )
                .hint("check `username` and `password`, and whether the server requires ftpes://"),
                FtpError::UnexpectedResponse(reply) => Error::new(
                    Code::Connection,
                    format!("the server put the login off with {}", reply.status.code()),
                )
                .hint("it may have too many connections: lower `per_host` for it"),
                error => failed(error),
            },
        )?;
        unless_idle(idle, control.transfer_type(FileType::Binary)).await?.map_err(failed)?;
        // Data connections go to the address that the policy has allowed, whichever one the server names.
        control.set_passive_nat_workaround(true);
        control.set_mode(Mode::ExtendedPassive);
        control.set_encoding(ByteNames).await;
        // A firewall may drop a connection silently, and there must be time left to try the other mode.
        let limit = self.network.connect_timeout.min(idle / 2);
        let control = control.passive_stream_builder(move |address| {
            Box::pin(async move {
                let connected = timeout(limit, TcpStream::connect(address)).await;
                connected.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(FtpError::ConnectionError)
            })
        });
        let chunk_bytes = self.spooler.budget.buffer_bytes;
        let deadline = request.deadline();
        Ok(FtpServer { control, may_fall_back, idle, chunk_bytes, deadline })
    }

    /// Each control connection has its own store of TLS sessions, since its data connections must resume its own.
    async fn tls(&self) -> Result<AsyncRustlsConnector, Error> {
        let mut config = self.network.trust().await?.clone();
        config.alpn_protocols.clear();
        config.resumption = Resumption::in_memory_sessions(TLS_TICKETS);
        Ok(tokio_rustls::TlsConnector::from(Arc::new(config)).into())
    }
}

/// Many servers pass a name's bytes as they are, so those go back unchanged.
#[derive(Debug)]
struct ByteNames;

impl Encoding for ByteNames {
    fn decode(&self, bytes: &[u8]) -> String {
        byte_names::from_bytes(bytes)
    }

    fn encode(&self, text: &str) -> io::Result<Vec<u8>> {
        Ok(byte_names::to_bytes(text))
    }
}

struct FtpServer {
    control: AsyncRustlsFtpStream,
    /// Whether `PASV` is still to be tried. It knows only IPv4.
    may_fall_back: bool,
    idle: Duration,
    chunk_bytes: usize,
    deadline: Instant,
}

type Transfer = TransferStream<AsyncRustlsStream>;

impl FtpServer {
    /// Starts a transfer, with `PASV` if the server does not know `EPSV`, or a firewall does not.
    async fn open(&mut self, command: &str) -> Result<FtpResult<Transfer>, Error> {
        loop {
            let opening =
                self.control.custom_data_command(command, &[Status::AboutToSend, Status::AlreadyOpen]);
            let opened = unless_idle(self.idle, opening).await?;
            let has_failed = match &opened {
                Err(FtpError::UnexpectedResponse(reply)) => reply.status.code() >= 500,
                opened => matches!(opened, Err(FtpError::ConnectionError(_))),
            };
            if !has_failed || !std::mem::take(&mut self.may_fall_back) {
                return Ok(opened.map(|(_, transfer)| transfer));
            }
            self.control.set_mode(Mode::Passive);
        }
    }

    /// The next bytes of a transfer, which are none at its end.
    async fn read(&self, transfer: &mut Transfer, received: u64) -> Result<Vec<u8>, Error> {
        let mut chunk = Vec::with_capacity(self.chunk_bytes);
        match unless_idle(self.idle, transfer.read_buf(&mut chunk)).await? {
            // Many servers close without ending TLS. It is their reply that confirms a transfer.
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => {
                Err(broke_off(received, &error.to_string()))
            }
            _ => Ok(chunk),
        }
    }

    async fn confirm(&self, transfer: Transfer, received: u64) -> Result<(), Error> {
        unless_idle(self.idle, transfer.finish())
            .await?
            .map_err(|error| broke_off(received, &describe(&error)))
    }

    async fn enter(&mut self, path: &str) -> Result<bool, Error> {
        Ok(unless_refused(unless_idle(self.idle, self.control.cwd(path)).await?)?.is_some())
    }
}

impl FileServer for FtpServer {
    async fn list(
        &mut self,
        path: &str,
        is_wanted: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<Option<Vec<String>>, Error> {
        if !path.is_empty() && !self.enter(path).await? {
            return Ok(None);
        }
        let mut transfer = match self.open("NLST").await? {
            // Some servers call an empty folder an error.
            Err(FtpError::UnexpectedResponse(reply)) if matches!(reply.status.code(), 450 | 550) => {
                return Ok(Some(Vec::new()));
            }
            opened => opened.map_err(failed)?,
        };
        let mut listing = Vec::new();
        while let chunk @ [_, ..] = &self.read(&mut transfer, listing.len() as u64).await?[..] {
            listing.extend_from_slice(chunk);
            if listing.len() > MAX_LISTING_BYTES {
                return Err(listing_too_large());
            }
        }
        self.confirm(transfer, listing.len() as u64).await?;
        let listing = byte_names::from_bytes(&listing);
        let names = listing.lines().filter_map(|line| line.rsplit('/').next());
        Ok(Some(names.filter(|name| is_wanted(name)).map(str::to_owned).collect()))
    }

    async fn stamp(&mut self, path: &str) -> Result<Option<Stamp>, Error> {
        let size = match unless_idle(self.idle, self.control.size(path)).await? {
            Err(FtpError::UnexpectedResponse(reply)) if reply.status.code() == 450 => {
                return Err(unreadable(path, "it is locked"));
            }
            size => unless_refused(size)?,
        };
        if size.is_none() {
            // A folder is refused, but so is a file on a server without `SIZE`, or one that `RETR` will report.
            let here = unless_idle(self.idle, self.control.pwd()).await?.map_err(failed)?;
            if self.enter(path).await? {
                return unless_idle(self.idle, self.control.cwd(here)).await?.map(|()| None).map_err(failed);
            }
        }
        let modified = unless_refused(unless_idle(self.idle, self.control.mdtm(path)).await?)?;
        let epoch = "1970-01-01T00:00:00".parse().expect("the epoch is a valid time");
        let seconds = modified.map(|time| time.duration_since(epoch).as_secs());
        Ok(Some(Stamp { size: size.map(|size| size as u64), modified: seconds }))
    }

    async fn download(&mut self, path: &str, _: Stamp, body: &mut BodyWriter<'_>) -> Result<(), Error> {
        let mut transfer = self.open(&format!("RETR {path}")).await?.map_err(|error| match &error {
            FtpError::UnexpectedResponse(reply) if matches!(reply.status.code(), 450 | 550..=553) => {
                unreadable(path, &describe(&error))
            }
            _ => failed(error),
        })?;
        loop {
            let chunk = self.read(&mut transfer, body.bytes()).await?;
            if chunk.is_empty() {
                return self.confirm(transfer, body.bytes()).await;
            }
            body.write_when_room(chunk, self.deadline).await?;
        }
    }
}

/// `None` if the server refused the command for good, or gave an answer that cannot be read.
fn unless_refused<T>(result: FtpResult<T>) -> Result<Option<T>, Error> {
    match result {
        Err(FtpError::UnexpectedResponse(reply)) if reply.status.code() >= 500 => Ok(None),
        Err(FtpError::BadResponse) => Ok(None),
        result => result.map(Some).map_err(failed),
    }
}

fn failed(error: FtpError) -> Error {
    match error {
        FtpError::SecureError(cause) => Error::new(Code::Tls, format!("the TLS handshake failed: {}", brief(&cause)))
            .hint("ftpes:// switches to TLS and ftps:// starts with it; a private authority goes in `ca_file` under [fetch]"),
        error => Error::new(Code::Connection, format!("the FTP session failed: {}", describe(&error)))
            .hint("check the port and the scheme, and that a firewall lets passive data connections through"),
    }
}

/// The server's own words are left out, since they may repeat a path that is a secret.
fn describe(error: &FtpError) -> String {
    match error {
        FtpError::UnexpectedResponse(reply) => {
            format!("the server answered {} ({})", reply.status.code(), reply.status)
        }
        error => brief(&error.to_string()),
    }
}

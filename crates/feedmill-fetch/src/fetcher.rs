//! Chooses the transport for each source.

use std::pin::pin;
use std::sync::Arc;

use feedmill_model::{Clock, Error, Redactor, Settings};
use feedmill_spool::{Part, SpoolDir};
use futures_util::{Stream, TryStreamExt};

use crate::body::budget::DownloadBudget;
use crate::body::spool::Spooler;
#[cfg(feature = "ftp")]
use crate::files::ftp::FtpTransport;
use crate::files::local::LocalTransport;
#[cfg(feature = "sftp")]
use crate::files::sftp::SftpTransport;
use crate::http::download::HttpTransport;
use crate::net::network::Network;
#[cfg(feature = "s3")]
use crate::s3::transport::S3Transport;
#[cfg(any(feature = "ftp", feature = "sftp"))]
use crate::source::file_server::Scheme;
use crate::source::spec::Protocol;
use crate::{Download, FetchConfig, FetchError, Request, Transport, errors};

/// Downloads feeds over shared connections and one trust store.
pub struct Fetcher {
    http: HttpTransport,
    #[cfg(feature = "ftp")]
    ftp: FtpTransport,
    #[cfg(feature = "sftp")]
    sftp: SftpTransport,
    #[cfg(feature = "s3")]
    s3: S3Transport,
    local: LocalTransport,
}

impl Fetcher {
    /// `seed` seeds the hash of each body. The buffers of `config.concurrency` downloads, and the bodies that are
    /// still in memory, together stay within about `memory` bytes. The `clock` gives the age of files and cookies.
    ///
    /// This is cheap, since clients and the trust store are built on first use.
    pub fn new(
        config: &FetchConfig,
        dir: &SpoolDir,
        seed: u64,
        memory: u64,
        clock: Clock,
    ) -> Result<Self, Error> {
        let spooler = Spooler::new(dir.clone(), seed, DownloadBudget::new(memory, config.concurrency));
        let network = Arc::new(Network::new(config)?);
        Ok(Self {
            http: HttpTransport::new(config, Arc::clone(&network), spooler.clone(), clock)?,
            #[cfg(feature = "ftp")]
            ftp: FtpTransport {
                network: Arc::clone(&network),
                spooler: spooler.clone(),
                idle_timeout: config.idle_timeout.0,
                clock,
            },
            #[cfg(feature = "sftp")]
            sftp: SftpTransport {
                network,
                spooler: spooler.clone(),
                idle_timeout: config.idle_timeout.0,
                clock,
            },
            #[cfg(feature = "s3")]
            s3: S3Transport::new(spooler.clone(), clock),
            local: LocalTransport { spooler, clock },
        })
    }

    /// The redactor for a feed's secrets, among them the access token that was issued for it.
    pub fn redactor(&self, settings: &Settings) -> Redactor {
        let mut redactor = Redactor::new(settings);
        if let Some(token) = settings.oauth2.as_ref().and_then(|oauth2| self.http.tokens.latest(oauth2)) {
            redactor.add_credential(&token);
        }
        redactor
    }

    /// Downloads a source through the transport for its protocol.
    pub async fn fetch(&self, request: Request<'_>) -> Result<Download, FetchError> {
        let transport: &dyn Transport = match &request.source.protocol {
            Protocol::Http(spec) => return self.http.download(&request, spec).await,
            #[cfg(feature = "ftp")]
            Protocol::FileServer(spec) if spec.scheme != Scheme::Sftp => &self.ftp,
            #[cfg(feature = "sftp")]
            Protocol::FileServer(spec) if spec.scheme == Scheme::Sftp => &self.sftp,
            Protocol::FileServer(spec) => return Err(spec.scheme.not_built().into()),
            #[cfg(feature = "s3")]
            Protocol::S3(spec) => return Box::pin(self.s3.download(&self.http, request, spec)).await,
            Protocol::Local(_) => &self.local,
            Protocol::Upload => return Err(errors::internal("an upload is not downloaded").into()),
        };
        transport.fetch(request).await
    }

    /// Spools a body of this many `bytes` that the caller has, as if it were downloaded.
    pub async fn spool(
        &self,
        request: Request<'_>,
        bytes: u64,
        chunks: impl Stream<Item = Result<Vec<u8>, Error>>,
    ) -> Result<Part, Error> {
        let mut writer = self.local.spooler.start(request, Some(bytes), None)?;
        let mut chunks = pin!(chunks);
        while let Some(chunk) = chunks.try_next().await? {
            writer.write_when_room(chunk, request.deadline()).await?;
        }
        writer.finish().await
    }

    /// Asks a WebSub hub for something, with these fields of a form.
    pub async fn post_to_hub(&self, hub: &str, fields: &[(&str, &str)]) -> Result<(), Error> {
        self.http.post_to_hub(hub, fields).await
    }
}

//! Servers that do what OpenSSH never does.

use feedmill_model::{Settings, Time};
use feedmill_spool::SpoolDir;
use russh_sftp::protocol::{Attrs, Data, Handle, Status};

use super::*;
use crate::SourceSpec;
use crate::body::budget::DownloadBudget;

const FILE_BYTES: u64 = 300_000;

/// It refuses a read of over 32 KiB, and answers for its one file with `once_read` after that was closed.
struct Mailbox {
    once_read: Result<u64, StatusCode>,
    size: Result<u64, StatusCode>,
}

impl russh_sftp::server::Handler for Mailbox {
    type Error = StatusCode;

    fn unimplemented(&self) -> StatusCode {
        StatusCode::OpUnsupported
    }

    async fn stat(&mut self, id: u32, _: String) -> Result<Attrs, StatusCode> {
        Ok(Attrs { id, attrs: FileAttributes { size: Some(self.size?), ..FileAttributes::empty() } })
    }

    async fn open(
        &mut self,
        id: u32,
        handle: String,
        _: OpenFlags,
        _: FileAttributes,
    ) -> Result<Handle, StatusCode> {
        Ok(Handle { id, handle })
    }

    async fn read(&mut self, id: u32, _: String, offset: u64, length: u32) -> Result<Data, StatusCode> {
        match FILE_BYTES.saturating_sub(offset).min(length.into()) {
            _ if length > SAFE_READ_BYTES => Err(StatusCode::Failure),
            0 => Err(StatusCode::Eof),
            length => Ok(Data { id, data: vec![b'x'; length as usize] }),
        }
    }

    async fn close(&mut self, id: u32, _: String) -> Result<Status, StatusCode> {
        self.size = self.once_read;
        Ok(Status {
            id,
            status_code: StatusCode::Ok,
            error_message: String::new(),
            language_tag: String::new(),
        })
    }
}

async fn fetch(once_read: Result<u64, StatusCode>) -> Result<u64, Code> {
    let (client, server) = tokio::io::duplex(1 << 20);
    russh_sftp::server::run(server, Mailbox { once_read, size: Ok(FILE_BYTES) }).await;
    let sftp = RawSftpSession::new(client);
    sftp.init().await.unwrap();
    let settings = Settings { url: Some("sftp://u:p@drop.example/stock.csv".into()), ..Settings::default() };
    let source = SourceSpec::resolve(&settings).unwrap();
    let Protocol::FileServer(spec) = &source.protocol else { panic!("it is on a file server") };
    let request = Request::new(&source);
    let spooler = &Spooler::new(SpoolDir::default(), 0, DownloadBudget::new(64 << 20, 1));
    let (read_bytes, deadline) = (BLOCK_BYTES.into(), request.deadline());
    let mut server = SftpServer { sftp, folder: String::new(), read_bytes, spooler, deadline };
    let download = server::fetch(&mut server, spec, request, spooler, Clock::new(|| Time(0))).await;
    download.map(|download| download.body.unwrap().bytes).map_err(|error| error.code)
}

#[tokio::test]
async fn a_file_that_is_deleted_or_locked_once_read_counts_and_one_that_has_grown_does_not() {
    for once_read in [Ok(FILE_BYTES), Err(StatusCode::NoSuchFile), Err(StatusCode::PermissionDenied)] {
        assert_eq!(fetch(once_read).await, Ok(FILE_BYTES), "{once_read:?}");
    }
    assert_eq!(fetch(Ok(FILE_BYTES + 1)).await, Err(Code::Truncated));
}

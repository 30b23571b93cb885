//! Feeds that are files: on this machine, or on an FTP or SFTP server.

#[cfg(any(feature = "ftp", feature = "sftp"))]
mod connect;
#[cfg(feature = "ftp")]
pub mod ftp;
pub mod local;
pub mod names;
#[cfg(any(feature = "ftp", feature = "sftp"))]
mod server;
#[cfg(feature = "sftp")]
pub mod sftp;

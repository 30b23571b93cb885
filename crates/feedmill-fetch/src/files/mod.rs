//! Feeds that are files: on this machine, or on an FTP or SFTP server.

mod connect;
pub mod ftp;
pub mod local;
mod server;
pub mod sftp;

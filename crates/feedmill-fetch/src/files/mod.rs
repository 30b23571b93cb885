//! Feeds that are files: on this machine, or on an FTP or SFTP server.

pub mod ftp;
pub mod local;
mod server;
pub mod sftp;

//! A real S3 server that checks signatures, which is SeaweedFS.

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;
use std::time::Duration;

use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use serde_json::json;

use crate::process::{Process, find_program, free_port, on_free_port, wait_until};

/// A server on loopback ports, with one bucket. It ends when dropped or when the test process does.
pub struct S3 {
    _process: Process,
    port: u16,
}

impl S3 {
    /// The bucket's name.
    pub const BUCKET: &str = "shops";
    /// The access key that may use it.
    pub const KEY: &str = "AKIATESTKEY";
    /// That key's secret.
    pub const SECRET: &str = "the/secret+of/the+tests";

    /// Starts a server, and blocks until it stores objects.
    pub fn start() -> S3 {
        let mut process = Process::new("KILL");
        let credentials = json!([{"accessKey": S3::KEY, "secretKey": S3::SECRET}]);
        let identity = json!({"name": "tests", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]});
        fs::write(process.dir().join("s3.json"), json!({"identities": [identity]}).to_string())
            .expect("a config file");
        let port = on_free_port("SeaweedFS", |port| {
            let mut command = Command::new(find_program("weed", "seaweedfs", Vec::new()));
            command.env_clear().args([
                "server",
                "-dir=.",
                "-ip=127.0.0.1",
                "-master.peers=none",
                "-master.telemetry=false",
            ]);
            command.args(["-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0"]);
            command.args([
                "-filer",
                "-filer.localSocket=filer.sock",
                "-s3",
                "-s3.localSocket=s3.sock",
                "-s3.config=s3.json",
            ]);
            command.args(["-s3.port.iceberg=0", &format!("-s3.port={port}")]);
            for name in [
                "master.port",
                "master.port.grpc",
                "volume.port",
                "volume.port.grpc",
                "filer.port",
                "filer.port.grpc",
                "s3.port.grpc",
            ] {
                command.arg(format!("-{name}={}", free_port()));
            }
            process.start(command, |_| {
                send(port, "PUT", "", &[]);
                send(port, "PUT", "ready", b"yes") == Some(200)
            })
        });
        S3 { _process: process, port }
    }

    /// The URL for `endpoint`.
    pub fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Its port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Stores an object.
    pub fn put(&self, key: &str, body: impl AsRef<[u8]>) {
        // A busy server may answer 500, after which S3's clients are expected to try again.
        wait_until(&format!("{key} is stored"), || {
            let status = send(self.port, "PUT", key, body.as_ref());
            assert!(matches!(status, Some(200 | 500)), "{key}: {status:?}");
            status == Some(200)
        });
    }

    /// Deletes an object.
    pub fn delete(&self, key: &str) {
        assert_eq!(send(self.port, "DELETE", key, &[]), Some(204), "{key}");
    }
}

/// Returns the reply's status. The empty key stands for the bucket.
fn send(port: u16, method: &str, key: &str, body: &[u8]) -> Option<u16> {
    let endpoint = format!("http://127.0.0.1:{port}");
    let bucket = Bucket::new(endpoint.parse().ok()?, UrlStyle::Path, S3::BUCKET, "us-east-1").ok()?;
    let (credentials, lifetime) = (Credentials::new(S3::KEY, S3::SECRET), Duration::from_secs(600));
    let url = match method {
        "PUT" => bucket.put_object(Some(&credentials), key).sign(lifetime),
        _ => bucket.delete_object(Some(&credentials), key).sign(lifetime),
    };
    let target = url.as_str().strip_prefix(&endpoint)?;
    let head = format!(
        "{method} {target} HTTP/1.0\r\nHost: 127.0.0.1:{port}\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok()?;
    stream.write_all(&[head.as_bytes(), body].concat()).ok()?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).ok()?;
    reply.get(9..12)?.parse().ok()
}

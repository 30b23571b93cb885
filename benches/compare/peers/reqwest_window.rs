//! Downloads and hashes URLs with one shared reqwest client and keeps no state, which is the least that a scan window
//! can cost.
//!
//! Usage: `reqwest-window CA_FILE URL...`. It prints each URL with the CRC-32 of its body.

use std::error::Error;

use flate2::Crc;
use reqwest::{Certificate, Client};
use tokio::task::JoinSet;

/// More downloads at once take more memory, and are no faster on loopback.
const AT_ONCE: usize = 64;

type Fault = Box<dyn Error + Send + Sync>;

#[tokio::main]
async fn main() -> Result<(), Fault> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [ca_file, urls @ ..] = &args[..] else { return Err("usage: CA_FILE URL...".into()) };
    let root = Certificate::from_pem(&std::fs::read(ca_file)?)?;
    #[expect(clippy::disallowed_methods, reason = "the floor is a bare client")]
    let client = Client::builder().no_proxy().tls_certs_merge([root]).build()?;
    let mut waiting = urls.iter();
    let mut downloads = JoinSet::new();
    let mut lines = String::new();
    loop {
        for url in waiting.by_ref().take(AT_ONCE - downloads.len()) {
            downloads.spawn(download(client.clone(), url.clone()));
        }
        let Some(line) = downloads.join_next().await else { break };
        lines += &line??;
    }
    print!("{lines}");
    Ok(())
}

async fn download(client: Client, url: String) -> Result<String, Fault> {
    let mut reply = client.get(&url).send().await?.error_for_status()?;
    let mut hash = Crc::new();
    while let Some(chunk) = reply.chunk().await? {
        hash.update(&chunk);
    }
    Ok(format!("{url} {}\n", hash.sum()))
}

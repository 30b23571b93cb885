//! The fetcher against real servers on loopback, and real files.

mod bodies;
mod errors;
mod hosts;
mod local;
mod memory;
mod oauth2;
mod protocols;
mod proxies;
mod redirects;
mod reserve;
#[cfg(feature = "s3")]
mod s3;
mod validators;

use std::io::{Read, Seek};

use feedmill_fetch::{Download, FetchConfig, FetchError, Fetcher, Request, SourceSpec, Validators};
use feedmill_model::{Clock, Code, Error, Settings};
use feedmill_spool::{Data, Part};
use feedmill_testkit::Server;

const SEED: u64 = 42;
/// A budget that keeps bodies of up to 128 KiB in memory, and no larger ones.
const TIGHT: u64 = 2 << 20;

fn config(server: &Server) -> FetchConfig {
    FetchConfig {
        allow_networks: vec!["127.0.0.1".into()],
        ca_file: Some(server.ca_file()),
        ..FetchConfig::default()
    }
}

fn fetcher(config: FetchConfig) -> Fetcher {
    fetcher_within(64 << 20, config)
}

fn fetcher_within(memory: u64, config: FetchConfig) -> Fetcher {
    Fetcher::new(&config, &config.spool_dir(), SEED, memory, clock()).unwrap()
}

#[expect(clippy::disallowed_methods, reason = "files and servers go by the real time")]
fn clock() -> Clock {
    Clock::system()
}

fn feed(url: impl Into<String>) -> Settings {
    Settings { url: Some(url.into().into()), ..Settings::default() }
}

fn request(settings: &Settings) -> Request<'_> {
    let source = Box::leak(Box::new(SourceSpec::resolve(settings).unwrap()));
    Request::new(source)
}

async fn get(fetcher: &Fetcher, url: impl Into<String>) -> Result<Download, FetchError> {
    fetcher.fetch(request(&feed(url))).await
}

fn contents(body: Part) -> Vec<u8> {
    let mut bytes = Vec::new();
    match body.data {
        Data::Slice(..) => panic!("a single body is no slice"),
        Data::Memory(data) => bytes = data,
        Data::Budgeted(data, _) => bytes = data.to_vec(),
        Data::File(mut file) => drop(file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap()),
    }
    assert_eq!(body.bytes, bytes.len() as u64);
    bytes
}

/// Every failure has its code, a place and a hint, and shows no secret.
#[track_caller]
fn failed(result: Result<Download, FetchError>, code: Code, cause: &str) -> Error {
    let Err(FetchError { error, .. }) = result else { panic!("expected {code}: {cause}") };
    assert!(error.code == code && error.message.contains(cause), "expected {code}: {cause}, got {error}");
    assert!(error.place.is_some() && error.hint.is_some(), "{error:?}");
    assert!(!format!("{error:?}").contains("SECRET"), "{error:?}");
    error
}

fn pattern(bytes: usize) -> Vec<u8> {
    (0..bytes).map(|index| (index % 251) as u8).collect()
}

//! Files and pipes.

use std::io::Write;
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use twox_hash::XxHash3_128;

use super::*;

#[tokio::test]
async fn a_regular_file_is_opened_and_not_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("feed.csv").display().to_string();
    let fetcher = fetcher(FetchConfig::default());
    failed(get(&fetcher, &path).await, Code::File, "No such file");
    failed(get(&fetcher, folder.path().to_str().unwrap()).await, Code::File, "directory");

    fs::write(&path, pattern(2000)).unwrap();
    let body = get(&fetcher, &path).await.unwrap().body.unwrap();
    assert!(body.hash.is_none() && contents(body) == pattern(2000));
    let capped = Settings { max_size: Some("1KiB".parse().unwrap()), ..feed(path) };
    failed(fetcher.fetch(request(&capped)).await, Code::TooLarge, "1KiB");
}

#[tokio::test]
async fn a_named_pipe_is_spooled_and_a_silent_one_times_out() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pipe").display().to_string();
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    let fetcher = fetcher(FetchConfig::default());
    let settings = feed(&path);
    thread::spawn(move || fs::write(path, pattern(500_000)));
    let body = fetcher.fetch(request(&settings)).await.unwrap().body.unwrap();
    assert_eq!(body.hash, Some(XxHash3_128::oneshot_with_seed(SEED, &pattern(500_000))));
    assert!(contents(body) == pattern(500_000));

    let hurried = Settings { timeout: Some("50ms".parse().unwrap()), ..settings };
    failed(fetcher.fetch(request(&hurried)).await, Code::Timeout, "50ms");
}

/// Runs itself again as the process whose input is piped.
#[tokio::test]
async fn standard_input_is_spooled() {
    if env::var_os("INPUT_IS_PIPED").is_some() {
        let body = get(&fetcher(FetchConfig::default()), "-").await.unwrap().body.unwrap();
        return assert!(contents(body) == pattern(300_000));
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.arg("standard_input_is_spooled").env("INPUT_IS_PIPED", "1");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&pattern(300_000)).unwrap();
    assert!(child.wait().unwrap().success());
}

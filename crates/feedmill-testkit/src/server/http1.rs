//! HTTP/1.1 written by hand, because a library would refuse to break the protocol.

use std::io::{self, Write};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::reply::{Ending, Framing, Reply, wait};
use super::state::{Received, ServerState};

pub async fn serve(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    state: &ServerState,
    connection: u64,
) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(4096);
    while let Some(request) = read(&mut stream, &mut buffer, connection).await? {
        let reply = state.answer(request).await;
        write(&mut stream, &reply).await?;
        match (reply.ending, reply.framing) {
            (Ending::Cut, _) => break,
            (Ending::Stalled, _) => while stream.read(&mut [0; 64]).await? > 0 {},
            (Ending::Whole, Framing::Close | Framing::Raw) => return stream.shutdown().await,
            (Ending::Whole, Framing::Length | Framing::Chunked) => {}
        }
    }
    Ok(())
}

async fn read(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    buffer: &mut Vec<u8>,
    connection: u64,
) -> io::Result<Option<Received>> {
    buffer.clear();
    while stream.read_buf(buffer).await? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(buffer) {
            Ok(status) if status.is_partial() => {}
            Ok(head) => {
                let header = |header: &httparse::Header| {
                    (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into_owned())
                };
                let target = request.path.unwrap_or_default().to_owned();
                let headers = request.headers.iter().map(header).collect();
                let received = Received { target, headers, connection, http2: false, posted: None };
                let length =
                    received.header("content-length").and_then(|length| length.parse().ok()).unwrap_or(0);
                if let Some(body) = buffer[head.unwrap()..].get(..length) {
                    let posted =
                        (request.method == Some("POST")).then(|| String::from_utf8_lossy(body).into_owned());
                    return Ok(Some(Received { posted, ..received }));
                }
            }
            // Answer an invalid request with 400, as real servers do. This is how a TLS client learns that
            // the port has no TLS.
            Err(_) => return write(stream, &Reply::status(400)).await.map(|()| None),
        }
    }
    Ok(None)
}

async fn write(stream: &mut (impl AsyncWrite + Unpin), reply: &Reply) -> io::Result<()> {
    let chunked = reply.framing == Framing::Chunked;
    if reply.framing != Framing::Raw {
        stream.write_all(&head(reply)?).await?;
    }
    for (pause, piece) in reply.pieces() {
        stream.flush().await?;
        wait(pause).await;
        if chunked {
            stream
                .write_all(&[format!("{:x}\r\n", piece.len()).as_bytes(), &piece, b"\r\n"].concat())
                .await?;
        } else {
            stream.write_all(&piece).await?;
        }
    }
    if chunked && reply.ending == Ending::Whole {
        stream.write_all(b"0\r\n\r\n").await?;
    }
    stream.flush().await
}

fn head(reply: &Reply) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    write!(&mut head, "HTTP/1.1 {} Scripted\r\n", reply.status)?;
    for (name, value) in &reply.headers {
        write!(&mut head, "{name}: {value}\r\n")?;
    }
    match (reply.length(), reply.framing) {
        (Some(length), _) => write!(&mut head, "Content-Length: {length}\r\n")?,
        (None, Framing::Chunked) => head.extend(b"Transfer-Encoding: chunked\r\n"),
        (None, Framing::Close) => head.extend(b"Connection: close\r\n"),
        (None, _) => {}
    }
    head.extend(b"\r\n");
    Ok(head)
}

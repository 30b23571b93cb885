//! Tunnels through HTTP and SOCKS proxies.

use std::sync::{Arc, Mutex};

use feedmill_testkit::Reply;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::hosts::{on_host, with_dns};
use crate::*;

/// Speaks CONNECT and SOCKS5, and joins every client to one server, whatever it asks for.
struct Proxy {
    port: u16,
    /// All that clients sent before their tunnels opened.
    heard: Arc<Mutex<Vec<u8>>>,
}

impl Proxy {
    async fn before(server: &Server) -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Proxy { port: listener.local_addr().unwrap().port(), heard: Arc::default() };
        let heard = proxy.heard.clone();
        let port = server.port();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(tunnel(client, port, heard.clone()));
            }
        });
        proxy
    }

    fn feed(&self, scheme: &str, url: String) -> Settings {
        Settings { proxy: Some(format!("{scheme}://u:p@127.0.0.1:{}", self.port).into()), ..feed(url) }
    }

    fn heard(&self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut *self.heard.lock().unwrap())).into_owned()
    }
}

async fn tunnel(mut client: TcpStream, port: u16, heard: Arc<Mutex<Vec<u8>>>) -> std::io::Result<()> {
    let mut buffer = [0; 1024];
    client.peek(&mut buffer).await?;
    let replies: &[&[u8]] = match buffer[0] {
        5 => &[&[5, 2], &[1, 0], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]],
        _ => &[b"HTTP/1.1 200 OK\r\n\r\n"],
    };
    for reply in replies {
        let length = client.read(&mut buffer).await?;
        heard.lock().unwrap().extend(&buffer[..length]);
        client.write_all(reply).await?;
    }
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}

#[tokio::test]
async fn a_tunnel_keeps_each_sides_credentials_from_the_other() {
    for server in [Server::https(), Server::http2()] {
        server.put("/f", "a");
        let proxy = Proxy::before(&server).await;
        let fetcher = fetcher(with_dns(&server).await.0);
        for (scheme, login, place) in [
            ("http", "Basic dTpw", "CONNECT a.feeds.test:"),
            ("socks5h", "\x01u\x01p", "a.feeds.test"),
            ("socks5", "\x01u\x01p", "\x7f\0\0\x01"),
        ] {
            let headers = Some([("X-Key".to_owned(), "SECRET".to_owned())].into());
            let settings = Settings { headers, ..proxy.feed(scheme, on_host(&server, "a")) };
            assert_eq!(contents(fetcher.fetch(request(&settings)).await.unwrap().body.unwrap()), b"a");
            let heard = proxy.heard();
            let seen = server.requests().pop().unwrap();
            assert!(heard.contains(login) && heard.contains(place) && !heard.contains("SECRET"), "{heard:?}");
            assert_eq!([seen.header("x-key"), seen.header("proxy-authorization")], [Some("SECRET"), None]);
        }
    }
}

#[tokio::test]
async fn a_proxy_may_be_private_but_a_private_address_is_not_asked_of_it() {
    let server = Server::https();
    server.put("/f", "a");
    let proxy = Proxy::before(&server).await;
    let fetcher = fetcher(FetchConfig { allow_networks: Vec::new(), ..with_dns(&server).await.0 });
    for scheme in ["http", "socks5", "socks5h"] {
        for (host, cause) in [
            ("127.0.0.1", "127.0.0.1"),
            ("a.feeds.test", "127.0.0.1"),
            ("localhost", "not a public"),
            ("missing.internal.", "not a public name"),
            ("missing", "not a public name"),
        ] {
            let settings = proxy.feed(scheme, server.url("/f").replace("127.0.0.1", host));
            failed(fetcher.fetch(request(&settings)).await, Code::AddressRefused, cause);
        }
    }
    // The proxy's own name is trusted only as that of the proxy.
    let by_name = Some(format!("http://localhost:{}", proxy.port).into());
    let settings = Settings { proxy: by_name, ..feed(server.url("/f").replace("127.0.0.1", "localhost")) };
    failed(fetcher.fetch(request(&settings)).await, Code::AddressRefused, "not a public");
    assert_eq!(proxy.heard(), "");
    // Only the proxy may be able to resolve a public name.
    assert!(fetcher.fetch(request(&proxy.feed("http", on_host(&server, "missing")))).await.is_ok());
}

#[tokio::test]
async fn a_proxy_that_refuses_is_named_as_the_cause() {
    let server = Server::https();
    let proxy = Server::http();
    proxy.reply(&format!("127.0.0.1:{}", server.port()), Reply::status(407));
    let settings =
        Settings { proxy: Some(proxy.url("").replace("//", "//u:SECRET@").into()), ..feed(server.url("/f")) };
    failed(fetcher(config(&server)).fetch(request(&settings)).await, Code::Connection, "proxy");
    assert!(server.requests().is_empty());
}

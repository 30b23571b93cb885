"""The daemon on SQLite: scan windows over small shops, and polls of quiet podcasts, with TLS and Redis."""

import ssl
import threading
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benches.compare.client import RESQUE_QUEUE, own_redis
from benches.compare.node import Node, window
from benches.compare.servers import certify

from . import feeds
from .feeds import Feed

SHOP_LAYOUTS = (
    feeds.GOOGLE,
    feeds.OFFERS,
    feeds.WIDE,
    replace(feeds.GOOGLE, file="google.xml.gz"),
    feeds.LEGACY_OFFERS,
    feeds.JSON,
)
SHOPS = 180
WINDOWS = 5
PODCASTS = 500
POLLS = 3000


class Publisher(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), Reply)
        self.bodies: dict[str, bytes] = {}
        self.statuses: Counter[int] = Counter()
        certify(folder)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def publish(self, name: str, feed: Feed) -> str:
        path = f"/{name}/{feed.layout.file}"
        self.bodies[path] = feed.body()
        return f"https://127.0.0.1:{self.server_port}{path}"


class Reply(BaseHTTPRequestHandler):
    server: Publisher
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # The daemon drops its connections when it stops.
        with suppress(OSError):
            super().handle()

    def do_GET(self) -> None:
        body = self.server.bodies[self.path]
        checksum = zlib.crc32(body)
        etag = f'"{checksum:x}"'
        status = 304 if self.headers["If-None-Match"] == etag else 200
        self.server.statuses[status] += 1
        self.send_response_only(status)
        self.send_header("ETag", etag)
        # Some publishers make each poll pay for a handshake.
        if checksum % 8 == 0:
            self.send_header("Connection", "close")
        if status == 200:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if status == 200:
            self.wfile.write(body)


@contextmanager
def publishing(folder: Path) -> Iterator[Publisher]:
    with Publisher(folder) as publisher:
        threading.Thread(target=publisher.serve_forever).start()
        try:
            yield publisher
        finally:
            publisher.shutdown()


def train(binary: Path, folder: Path) -> None:
    shops = {
        f"shop-{no}": Feed(SHOP_LAYOUTS[no % len(SHOP_LAYOUTS)], 30 + 5000 // (no + 1) + no % 9 * 25, seed=no)
        for no in range(SHOPS)
    }
    with publishing(folder) as publisher, own_redis(folder) as client:
        (folder / "feedmill.toml").write_text(
            "database = 'daemon.db'\n"
            "[fetch]\nallow_networks = ['127.0.0.1/32']\nca_file = 'ca.pem'\nper_host = 32\n"
            f"[sink]\nkind = 'resque'\nurl = 'redis://127.0.0.1:{client.port}'\njob = 'Apply'\n"
        )
        # The daemon writes its counts as it exits, so it must get SIGTERM and not be killed.
        with Node(binary, folder).daemon() as daemon:
            for number, (name, shop) in enumerate(shops.items()):
                shape = {"shape": "product"} if number % 5 == 0 else {}
                settings = {"id": name, "url": publisher.publish(name, shop), "every": "never", **shape}
                client.send({"op": "put", "feed": settings})
            for number in range(WINDOWS):
                window(daemon, client, str(number))
                client.ask("DEL", RESQUE_QUEUE)
                for name, shop in shops.items():
                    if shop.random.random() < 0.85:
                        shop.change(0.02)
                        publisher.publish(name, shop)

            polls = publisher.statuses[304] + POLLS
            for number in range(PODCASTS):
                url = publisher.publish(f"show-{number}", Feed(feeds.PODCAST, 5 + number % 30, seed=number))
                client.send({"op": "put", "feed": {"id": f"show-{number}", "url": url, "every": "1s"}})
            daemon.wait_until(lambda: publisher.statuses[304] >= polls)
        if status := daemon.popen.returncode:
            raise RuntimeError(f"the daemon exited with {status}:\n{daemon.log.read_text()[-2000:]}")

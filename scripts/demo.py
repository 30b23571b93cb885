"""Runs Feedmill against simulated shops and podcasts, in a folder that is deleted afterwards."""

import argparse
import csv
import hashlib
import io
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.sax.saxutils import escape

MATERIALS = ["Oak", "Linen", "Copper", "Wool", "Ceramic", "Bamboo", "Leather", "Glass", "Steel", "Cork"]
THINGS = ["desk lamp", "tray", "kettle", "blanket", "mug", "stool", "backpack", "vase", "shelf", "planter"]
TOPICS = ["sourdough", "tide tables", "old maps", "night trains", "bridges", "typefaces", "bees", "radio"]


@dataclass
class Feed:
    """A feed that moves on a little each time it is asked for."""

    file: str
    size: int
    every: int
    delay: float
    """How long its server thinks, in seconds."""
    churn: float = 0.6
    """The chance that it has changed."""
    fails_after: int = sys.maxsize
    collapses_after: int = sys.maxsize
    cents_after: int = sys.maxsize
    """After this many requests its prices are in cents, which a guard holds."""
    slips_after: int = sys.maxsize
    """After this many requests one price loses its point, which a guard holds by itself."""
    primary: "Feed | None" = None
    """The feed whose stock this one lists."""
    page_size: int = 0
    is_sloppy: bool = False
    requests: int = 0
    made: int = 0
    items: list[dict[str, str]] = field(default_factory=list)

    def next_body(self, page: int) -> bytes | None:
        if page > 1:
            return self.render(page).encode()
        self.requests += 1
        if self.requests > self.fails_after:
            return None
        if self.primary:
            self.items = [
                {"id": it["id"], "quantity": str(len(it["id"] + it["title"]) % 7)}
                for it in self.primary.items
            ]
            for item in random.sample(self.items, min(3, len(self.items))):
                item["quantity"] = str(random.randint(0, 40))
        elif not self.items:
            self.items = [self.new_item() for _ in range(self.size)]
        elif self.requests == self.collapses_after + 1:
            del self.items[len(self.items) // 4 :]
        elif self.requests == self.cents_after + 1:
            for item in self.items:
                item["price"] = item["price"].replace(".", "")
        elif self.requests == self.slips_after + 1:
            self.items[0]["price"] = self.items[0]["price"].replace(".", "")
        elif random.random() < self.churn:
            self.change()
        return self.render(page).encode()

    def new_item(self) -> dict[str, str]:
        self.made += 1
        if self.file.endswith(".rss"):
            title = f"Episode {self.made}: {random.choice(TOPICS)}"
            return {"guid": f"episode-{self.made}", "title": title, "pubDate": formatdate(usegmt=True)}
        return {
            "id": f"{self.file[:2].upper()}-{self.made:05}",
            "title": f"{random.choice(MATERIALS)} {random.choice(THINGS)}",
            "price": f"{random.randint(5, 240)}.90",
            "availability": "in stock",
        }

    def change(self) -> None:
        if self.file.endswith(".rss"):
            self.items.insert(0, self.new_item())
            self.items.pop()
            return
        for item in random.sample(self.items, random.randint(1, 3 + len(self.items) // 300)):
            item["price"] = f"{max(3, round(float(item['price']) * random.uniform(0.8, 1.15)))}.50"
            if random.random() < 0.3:
                item["availability"] = "sold out" if item["availability"] == "in stock" else "in stock"
        self.items += [self.new_item() for _ in range(random.choice([0, 0, 1, 4]))]
        if random.random() < 0.3:
            self.items.pop(random.randrange(len(self.items)))

    def render(self, page: int) -> str:
        items = self.items
        if self.page_size:
            items = items[(page - 1) * self.page_size : page * self.page_size]
        if self.is_sloppy:
            items = [*items, items[0], {**items[1], "id": ""}]
        if self.file.endswith(".json"):
            return json.dumps({"products": items})
        if self.file.endswith(".csv"):
            text = io.StringIO()
            csv.writer(text).writerows([items[0] if items else ["id"], *(item.values() for item in items)])
            return text.getvalue()
        fields = ("".join(f"<{name}>{escape(text)}</{name}>" for name, text in i.items()) for i in items)
        body = "".join(f"<item>{item}</item>\n" for item in fields)
        if self.file.endswith(".rss"):
            return f'<rss version="2.0"><channel><title>{self.file}</title>\n{body}</channel></rss>'
        return f"<shop>\n{body}</shop>"


GARDEN = Feed("grove-garden.csv", 5_200, every=6, delay=0.06, churn=0.3, slips_after=2)
FEEDS = [
    Feed("alder-home.xml", 12_000, every=10, delay=0.25),
    Feed("birch-outdoor.csv", 30_000, every=15, delay=0.12),
    Feed("cobalt-kitchen.json", 2_400, every=6, delay=0.08),
    Feed("dune-textiles.xml", 800, every=8, delay=0.45, is_sloppy=True),
    Feed("ember-lighting.xml", 1_600, every=5, delay=0.1, collapses_after=3),
    Feed("fjord-furniture.csv", 950, every=5, delay=0.2, fails_after=2),
    GARDEN,
    Feed("grove-garden-stock.csv", 0, every=8, delay=0.3, primary=GARDEN),
    Feed("heath-ceramics.csv", 1_200, every=6, delay=0.1, cents_after=2),
    Feed("iris-prints.json", 1_100, every=10, delay=0.03, page_size=250),
    Feed("podcast-long-way.rss", 120, every=7, delay=0.05, churn=0.25),
    Feed("podcast-small-hours.rss", 300, every=9, delay=0.09, churn=0.15),
    Feed("podcast-workbench.rss", 45, every=11, delay=0.04, churn=0.1),
]
SPARE = Feed("juniper-toys.xml", 600, every=0, delay=0.1, is_sloppy=True)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        path, _, page = self.path.partition("?page=")
        feed = next((feed for feed in (*FEEDS, SPARE) if path == f"/{feed.file}"), None)
        if feed is None:
            return self.send_error(404)
        time.sleep(feed.delay * random.uniform(0.6, 1.6))
        body = feed.next_body(int(page) if page.isdecimal() else 1)
        if body is None:
            return self.send_error(500)
        etag = f'"{hashlib.sha256(body).hexdigest()[:16]}"'
        is_known = self.headers["If-None-Match"] == etag
        self.send_response(304 if is_known else 200)
        self.send_header("ETag", etag)
        self.send_header("Content-Length", str(len(body)))
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(b"" if is_known else body)

    def log_message(self, format: str, *args: object) -> None:
        """The daemon's log is the one to read."""


def config(listen: str, port: int) -> str:
    lines = ['database = "feedmill.db"', "[admin]", f'listen = "{listen}"']
    lines += ["[fetch]", 'allow_networks = ["127.0.0.1"]']
    for feed in FEEDS:
        lines += ["[[feeds]]", f'id = "{Path(feed.file).stem}"', f'every = "{feed.every}s"']
        lines += [f'url = "http://127.0.0.1:{port}/{feed.file}"']
        is_shop = feed.primary or min(feed.cents_after, feed.slips_after) < sys.maxsize
        lines += ['shape = "product"'] if is_shop else []
        lines += [f'primary = "{Path(feed.primary.file).stem}"'] if feed.primary else []
        lines += ['pages = { param = "page" }'] if feed.page_size else []
    return "\n".join(lines)


def main() -> int:
    target = Path(os.environ.get("CARGO_TARGET_DIR", "target"))
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--listen", default="127.0.0.1:9464", help="the page's address (%(default)s)")
    parser.add_argument("--binary", default=target / "debug/feedmill", help="a build to use")
    args = parser.parse_args()

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory(prefix="feedmill-demo-") as folder:
        file, messages = Path(folder, "feedmill.toml"), Path(folder, "messages.jsonl")
        file.write_text(config(args.listen, server.server_port))
        print("Within 20 seconds fjord-furniture fails, ember-lighting collapses,", file=sys.stderr)
        print("and heath-ceramics turns to cents. iris-prints comes in pages.", file=sys.stderr)
        print("grove-garden has a stock file, and gets one held record.", file=sys.stderr)
        print(
            f"To try adding a feed, use http://127.0.0.1:{server.server_port}/{SPARE.file}", file=sys.stderr
        )
        print(f"The messages go to {messages}. Ctrl-C ends the demo.", file=sys.stderr)
        # Variables meant for a real daemon would send the demo's changes to a real app.
        env = {name: value for name, value in os.environ.items() if not name.startswith("FEEDMILL_")}
        sign_in = [args.binary, "tokens", "add", "demo", "--role", "admin", "--output", "text"]
        subprocess.run([*sign_in, "--config", file], stdout=subprocess.DEVNULL, env=env, check=True)
        with messages.open("w") as out:
            daemon = subprocess.Popen([args.binary, "run", "--config", file], stdout=out, env=env)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: daemon.terminate())
        # Only this thread runs the handler, and a signal that reaches another would not end its wait.
        while daemon.poll() is None:
            time.sleep(0.1)
        return daemon.returncode


if __name__ == "__main__":
    sys.exit(main())

"""Feeds that are pushed: a large upload, an object in a bucket, and a hub's notice in a large fleet."""

import hmac
import http.client
import json
import os
import random
import shutil
import sqlite3
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode

from .client import RESQUE_QUEUE, Client, own_redis
from .commands import Api
from .data import Recipe
from .measure import Usage, measure, median
from .node import Node, window
from .options import Options
from .report import verdict
from .servers import ADDRESSES, NEEDS, free_port, nginx

UPLOAD_BYTES = 1 << 30
BUDGET_MIB = 256
AUTHORIZATION = {"Authorization": "Bearer benchmark"}
MAX_S3_RATIO = 1.1
S3_RUNS = 10
SUBSCRIPTIONS = 100_000
NOTICES = 200
NOTICE_MS = 50


class Upload:
    name = "upload"
    about = "an upload of 1 GiB and its first scan, with a memory budget of 256 MiB"

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return ()

    def run(self, options: Options) -> Iterator[str]:
        if "feedmill" not in options.binaries:
            return
        with options.scratch() as folder:
            node, port, feed = Node(options.binaries["feedmill"], folder), free_port(), folder / "feed.csv"
            rows = write_rows(feed, round(UPLOAD_BYTES * options.scale))
            (folder / "feedmill.toml").write_text(
                f"database = 'state.db'\n[scan]\nmemory = '{BUDGET_MIB}MiB'\n"
                f"[admin]\nlisten = '127.0.0.1:{port}'\ntoken = 'benchmark'\n"
            )
            node.command("feeds", "add", "shop", "upload:", "--baseline")
            connection = http.client.HTTPConnection("127.0.0.1", port, blocksize=1 << 20)
            with node.daemon() as daemon, closing(connection), feed.open("rb") as body:
                started, length = time.perf_counter(), {"Content-Length": str(feed.stat().st_size)}
                connection.request("PUT", "/api/v1/feeds/shop/content", body, AUTHORIZATION | length)
                reply = connection.getresponse()
                answer, stored = reply.read(), time.perf_counter() - started
                if reply.status != 202:
                    raise RuntimeError(f"wrong answer: {answer!r}")
                api = Api(connection, AUTHORIZATION)
                while (view := json.loads(api.call("GET", "feeds/shop")))["pending"]:
                    time.sleep(0.1)
                scanned, peak = time.perf_counter() - started, daemon.peak_mib()
        if view["records"] != rows:
            raise RuntimeError(f"wrong answer: {view}")
        yield f"Accepted after {stored:.1f} s, and {rows:,} records scanned after {scanned:.1f} s."
        yield verdict(f"within the budget ({peak:.0f} MiB)", met=peak <= BUDGET_MIB)


def write_rows(path: Path, size: int) -> int:
    """Fill a table with text that hardly compresses, and return how many rows it has."""
    generator, rows = random.Random(1), 0
    with path.open("w") as file:
        written = file.write("id,price,text\n")
        while written < size:
            rows += 1
            written += file.write(f"{rows},{rows % 997}.50,{generator.randbytes(500).hex()}\n")
    return rows


class S3:
    name = "s3"
    about = "a rescan of 200,000 products as an object, beside the same file from the same server by HTTPS"

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return NEEDS

    def run(self, options: Options) -> Iterator[str]:
        if "feedmill" not in options.binaries:
            return
        feeds = options.feeds.get(Recipe("csv").scaled(options.scale))
        changes = sum(len(feeds.truth[op]) for op in ("added", "updated", "removed"))
        usages: dict[str, list[Usage]] = {"s3": [], "https": []}
        with options.scratch() as folder, nginx(folder) as server:
            node, origin = Node(options.binaries["feedmill"], folder), f"https://127.0.0.1:{server.port}"
            (folder / "feedmill.toml").write_text(
                f"database = 'state.db'\n[fetch]\nallow_networks = ['127.0.0.0/8']\n"
                f"ca_file = '{server.ca_file}'"
            )
            login = ("--username", "key", "--password", "secret", "--s3", f"endpoint={origin}")
            node.command("feeds", "add", "s3", "s3://shops/feed.csv", "--baseline", *login)
            node.command("feeds", "add", "https", f"{origin}/shops/feed.csv", "--baseline")
            (folder / "shops").mkdir()
            for turn in range(1 + S3_RUNS):
                served = shutil.copy(feeds.new if turn % 2 else feeds.old, folder / "shops/feed.csv")
                os.utime(served, (1e9 + turn, 1e9 + turn))
                for name in sorted(usages, reverse=turn % 4 > 1):
                    usages[name].append(measure(node.arguments("scan", name), folder / "output", 0))
                    if turn and len((folder / "output").read_bytes().splitlines()) != changes:
                        raise RuntimeError(f"wrong answer: {name} does not have {changes} changes")
        s3, https = (median(runs[1:]) for runs in usages.values())
        yield f"Wall, CPU s: S3 {s3.wall:.3f} and {s3.cpu:.3f}, HTTPS {https.wall:.3f} and {https.cpu:.3f}."
        ratio = max(s3.wall / https.wall, s3.cpu / https.cpu)
        yield verdict(f"within {MAX_S3_RATIO}x ({ratio:.2f}x)", met=ratio <= MAX_S3_RATIO)


class WebSub:
    name = "websub"
    about = "from a hub's notice until the new episode is in Redis, among 100,000 subscriptions"

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return NEEDS

    def run(self, options: Options) -> Iterator[str]:
        if "feedmill" not in options.binaries:
            return
        count, port = max(NOTICES, round(SUBSCRIPTIONS * options.scale)), free_port()
        with (
            options.scratch() as folder,
            nginx(folder, locations="location /hub { return 202; }") as server,
            own_redis(folder) as client,
        ):
            node, hub = (
                Node(options.binaries["feedmill"], folder),
                f"https://{ADDRESSES[0]}:{server.port}/hub",
            )
            listener = f"[websub]\nlisten = '127.0.0.1:{port}'\nurl = 'http://127.0.0.1:{port}'"
            node.configure(server, client.port, sink="resque", more=listener)
            publish(folder / "feed.xml", hub, 1)
            node.import_feeds(server.podcasts(count), "--every", "never", "--baseline")
            with node.daemon() as daemon, closing(http.client.HTTPConnection("127.0.0.1", port)) as callbacks:
                window(daemon, client, "first")
                subscriptions = verify_all(folder / "state.db", callbacks, count)
                client.ask("DEL", RESQUE_QUEUE)
                publish(folder / "feed.xml", hub, 2)
                chosen = random.Random(1).sample(subscriptions, NOTICES)
                times = sorted(notify(callbacks, client, *subscription) for subscription in chosen)
        middle, most = statistics.median(times), times[NOTICES * 95 // 100]
        yield f"Among {count:,}: a median of {middle:.1f} ms, and 95% within {most:.1f} ms."
        yield verdict(f"a median of {NOTICE_MS} ms", met=middle <= NOTICE_MS)


def publish(path: Path, hub: str, episodes: int) -> None:
    items = "".join(f"<item><guid>{no}</guid><title>Episode {no}</title></item>" for no in range(episodes))
    link = f"<atom:link rel='hub' href='{hub}'/>"
    path.write_text(f"<rss xmlns:atom='http://www.w3.org/2005/Atom'><channel>{link}{items}</channel></rss>")


def verify_all(
    database: Path, callbacks: http.client.HTTPConnection, count: int
) -> list[tuple[str, str, str]]:
    """Verify as the hub would, and return each feed's id, token and secret, which nginx does not keep."""
    with closing(sqlite3.connect(database)) as connection:
        query = "SELECT id, token, secret, topic FROM subscriptions JOIN feeds ON feed = no"
        rows = connection.execute(query).fetchall()
    if len(rows) != count:
        raise RuntimeError(f"wrong answer: {len(rows)} subscriptions")
    for _, token, _, topic in rows:
        form = {"mode": "subscribe", "topic": topic, "challenge": "yes", "lease_seconds": "864000"}
        callbacks.request("GET", f"/{token}?{urlencode({f'hub.{name}': form[name] for name in form})}")
        if callbacks.getresponse().read() != b"yes":
            raise RuntimeError("wrong answer: a subscription is not confirmed")
    return [row[:3] for row in rows]


def notify(
    callbacks: http.client.HTTPConnection, client: Client, feed: str, token: str, secret: str
) -> float:
    """Return the milliseconds until the feed's change arrives."""
    signature = {"X-Hub-Signature": f"sha256={hmac.new(secret.encode(), b'new', 'sha256').hexdigest()}"}
    started = time.perf_counter()
    callbacks.request("POST", f"/{token}", b"new", signature)
    callbacks.getresponse().read()
    while job := client.ask("BLPOP", RESQUE_QUEUE, "60"):
        if (message := json.loads(job[1])["args"][0]).get("changes"):
            if (message["feed"], [change["key"] for change in message["changes"]]) != (feed, ["1"]):
                break
            return (time.perf_counter() - started) * 1000
    raise RuntimeError(f"wrong answer to a notice for {feed}: {job}")


CASES = (Upload(), S3(), WebSub())

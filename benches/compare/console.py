"""The requests of each view of the console, among a million feeds and in a feed of two million records."""

import http.client
import json
import os
import re
import shutil
import sqlite3
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from .commands import Api
from .data import Recipe
from .node import Node
from .options import Options
from .report import verdict
from .servers import free_port

FEEDS = 1_000_000
RECORDS = Recipe("csv", products=2_000_000)
TARGET_MS = 200
PAUSED = 10_000
PAUSE_SECONDS = 2
REPEATS = 5
TOKEN = "benchmark"
ROW_START = re.compile(rb"\n\d+,.*,https://")
# Of every hundred feeds, five are failing and one is held.
SPREAD = """
UPDATE feeds SET (summary, reading, head) = (SELECT summary, reading, head FROM feeds WHERE id = 'model'),
  failing = no % 20 = 0, failure_code = IIF(no % 20, '', IIF(no % 3, 'timeout', 'dns')), held = no % 100 = 1
WHERE id NOT IN ('model', 'big')
"""
SCHEDULE = """
UPDATE checks SET due_at = :due + feed WHERE feed NOT IN (SELECT no FROM feeds WHERE id IN ('model', 'big'))
"""


@dataclass(frozen=True)
class Request:
    view: str
    route: str
    is_right: Callable[[Any], bool]


def has(name: str, count: int) -> Callable[[Any], bool]:
    return lambda answer: len(answer[name]) == count


class Console:
    name = "console"
    about = "each view's requests, among 1,000,000 feeds and in a feed of 2,000,000 records"

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return ()

    def run(self, options: Options) -> Iterator[str]:
        if "feedmill" not in options.binaries:
            return
        count, port = max(20_000, round(FEEDS * options.scale)), free_port()
        with options.scratch() as folder:
            node = Node(options.binaries["feedmill"], folder)
            config = f"database = 'state.db'\n[admin]\nlisten = '127.0.0.1:{port}'\ntoken = '{TOKEN}'\n"
            (folder / "feedmill.toml").write_text(config)
            records, key = add_big_feed(node, options)
            add_fleet(node, count)
            with node.daemon(), closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                times = [(it, timed(connection, it)) for it in requests(count, records, key)]
                pausing = pause(Api(connection, {"Authorization": f"Bearer {TOKEN}"}))
        yield "\n| View | Request | Median ms | Most ms |\n| --- | --- | ---: | ---: |"
        for request, ms in times:
            yield f"| {request.view} | `{request.route}` | {statistics.median(ms):.0f} | {max(ms):.0f} |"
        slowest = max(statistics.median(ms) for _, ms in times)
        yield verdict(
            f"each within {TARGET_MS} ms (the slowest takes {slowest:.0f})", met=slowest <= TARGET_MS
        )
        yield verdict(
            f"pausing {PAUSED:,} feeds within {PAUSE_SECONDS} s ({pausing:.2f})", met=pausing <= PAUSE_SECONDS
        )


def pause(api: Api) -> float:
    started = time.perf_counter()
    feeds = json.loads(api.call("GET", "selection"))["feeds"]
    answer = json.loads(api.call("POST", "selection", {"op": "pause", "feeds": feeds}))
    seconds = time.perf_counter() - started
    if (answer["applied"], json.loads(api.call("GET", "status"))["totals"]["paused"]) != (PAUSED, PAUSED):
        raise RuntimeError(f"wrong answer to a pause: {answer}")
    return seconds


def add_big_feed(node: Node, options: Options) -> tuple[int, str]:
    """Scan a catalogue, its next version, and three quarters of that. Return its size and an updated key."""
    feeds, source = options.feeds.get(RECORDS.scaled(options.scale)), node.folder / "big.csv"
    node.command("feeds", "add", "big", str(source), "--every", "never")
    for version in (feeds.old, feeds.new):
        shutil.copy(version, source)
        node.quietly("scan", "big")
    records = json.loads(node.command("status", "big"))["records"]
    with source.open("r+b") as file:
        middle = file.seek(source.stat().st_size * 3 // 4)
        file.truncate(middle + next(ROW_START.finditer(file.read(1 << 16))).start() + 1)
    # A file that has only just lost its last rows may still be being written, and then nothing would be held.
    os.utime(source, (1e9, 1e9))
    node.quietly("scan", "big", status=3)
    return records, max(feeds.truth["updated"])


def add_fleet(node: Node, count: int) -> None:
    """Import the feeds, and give each the state of one that was really scanned."""
    (node.folder / "model.csv").write_text("id,price\n1,2\n")
    node.command("feeds", "add", "model", str(node.folder / "model.csv"), "--every", "never")
    node.quietly("scan", "model")
    node.import_feeds([f"https://shop-{no % 10_000}.example/feeds/{no}.xml" for no in range(count)])
    with closing(sqlite3.connect(node.folder / "state.db")) as database, database:
        database.execute(SPREAD)
        database.execute(SCHEDULE, {"due": round((time.time() + 86_400) * 1000)})


def requests(feeds: int, records: int, key: str) -> list[Request]:
    url = quote(f"https://shop-{(feeds - 1) % 10_000}.example/feeds/{feeds - 1}.xml", safe="")
    return [
        Request("Overview", "status", lambda answer: answer["totals"]["feeds"] == feeds + 2),
        Request("Feeds", "feeds?limit=50&after=5", has("feeds", 50)),
        Request("Feeds", "feeds?limit=50&status=attention", has("feeds", 50)),
        Request("Feeds", "feeds?limit=50&status=late", has("feeds", 0)),
        Request("Feeds", "feeds?limit=50&code=timeout", has("feeds", 50)),
        Request("Search", "feeds?limit=50&search=SHOP-1", has("feeds", 50)),
        Request("Search", "feeds?limit=50&search=nowhere", has("feeds", 0)),
        Request("Search", "feeds?limit=50&search=nowhere&status=attention", has("feeds", 0)),
        Request("Search", f"feeds?limit=50&search={url}", has("feeds", 1)),
        Request("Failures", "failures?limit=25", has("groups", 25)),
        Request("Feed", "feeds/big", lambda answer: answer["hold"]["keys"] > records // 5),
        Request("Feed", "feeds/big/history", has("scans", 3)),
        Request("Feed", "feeds/big/held?limit=20&partial=true", has("changes", 20)),
        Request("Feed", "feeds/big/held?limit=20&partial=true&search=nowhere", has("changes", 0)),
        Request("Held", "held?limit=25&partial=true", has("held", 0)),
        Request("Held", "feeds?limit=8&status=held", has("feeds", 8)),
        Request("Changes", "feeds/big/changes?limit=25", has("changes", 25)),
        Request("Records", "feeds/big/records?limit=25", has("records", 25)),
        Request("Records", f"feeds/big/records?limit=25&after={records - 10}", has("records", 10)),
        Request("Records", "feeds/big/records?limit=25&partial=true&search=10", has("records", 25)),
        Request("Records", "feeds/big/records?limit=25&partial=true&search=nowhere", has("records", 0)),
        Request("Record", f"feeds/big/origins?key={key}", lambda answer: answer["own"] is not None),
        Request("Record", f"feeds/big/records?key={key}", lambda answer: answer["records"][0]["key"] == key),
        Request(
            "Record",
            f"feeds/big/changes?key={key}&partial=true&limit=25",
            lambda answer: answer["changes"][0]["op"] == "updated",
        ),
        Request("Settings", "feeds/big/settings", lambda answer: answer["own"]["every"] == "never"),
    ]


def timed(connection: http.client.HTTPConnection, request: Request) -> list[float]:
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        connection.request("GET", f"/api/v1/{request.route}", headers={"Authorization": f"Bearer {TOKEN}"})
        reply = connection.getresponse()
        body = reply.read()
        times.append((time.perf_counter() - started) * 1000)
        if reply.status != 200 or not request.is_right(json.loads(body)):
            raise RuntimeError(f"wrong answer to {request.route}: {body[:500]!r}")
    return times

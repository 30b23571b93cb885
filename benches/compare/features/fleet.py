"""All that reads or changes the list of feeds, of which a tenth fail.

What needs every feed has in its floor the time that SQLite takes to write, or to read, a plain table of them.
"""

import json
import sqlite3
import subprocess
from collections.abc import Callable
from contextlib import closing
from functools import partial

from ..client import Message
from ..servers import ADDRESSES
from .bench import API, REDIS, Bench, has, items, lines, once

# One feed in this many is not found.
FAILING = 10
MOST_SELECTED = 10_000


def plain_table(bench: Bench, rows: list[tuple[str, str]]) -> tuple[float, float]:
    """The seconds to write the feeds with two indexes, and to read them as JSON."""
    with closing(sqlite3.connect(bench.node.folder / "plain.db")) as database:

        def write() -> None:
            with database:
                database.executemany("INSERT INTO feeds VALUES (?, ?)", rows)

        database.executescript("CREATE TABLE feeds (id PRIMARY KEY, url); CREATE INDEX urls ON feeds (url)")
        return once(write)[0], once(lambda: [*map(json.dumps, database.execute("SELECT * FROM feeds"))])[0]


def time_all(bench: Bench, count: int) -> None:
    def url(no: int) -> str:
        folder = "feeds" if no % FAILING else "gone"
        return f"https://{ADDRESSES[no % len(ADDRESSES)]}:{bench.server.port}/{folder}/{no}"

    rows = [(f"show-{no}", url(no)) for no in range(count)]
    writing, reading = plain_table(bench, rows)
    (bench.node.folder / "feeds.csv").write_text("".join(f"{a},{b}\n" for a, b in [("id", "url"), *rows]))

    def is_imported(_: object) -> bool:
        return bench.run("status").lines() == count + 1

    bench.command("import", "feeds import feeds.csv --every never", is_imported, writing)
    bench.command("import again", "feeds import feeds.csv --every never", is_imported, writing)
    with bench.daemon():
        scan_all(bench, rows)
        read_all(bench, count, reading)
        change(bench, [feed for feed, _ in rows], url(1), writing)
    bench.copy_database(lambda copy: bench.run(f"status --db {copy}").lines() == count + 1)
    bench.command("recover", "recover", is_imported, writing)


def scan_all(bench: Bench, rows: list[tuple[str, str]]) -> None:
    feeds = [feed for feed, _ in rows]

    def window(name: str) -> Message:
        bench.client.send({"op": "window", "id": name, "feeds": feeds})
        return bench.answer("window.finished", expects_failures=True)

    def is_right(finished: Message) -> bool:
        return len(finished["failed"]) == len(feeds) // FAILING

    # The floor downloads and keeps no state. A command line has no room for all the URLs.
    urls = [url for _, url in rows if "/feeds/" in url][:MOST_SELECTED]
    download = [str(bench.peers / "reqwest-window"), str(bench.server.ca_file), *urls]
    work = once(lambda: subprocess.check_output(download))[0] * len(rows) / len(urls)
    bench.time("first window", REDIS, partial(window, "first"), is_right, work)
    bench.time("window of 304s", REDIS, partial(window, "second"), is_right, work)
    bench.settle()


def read_all(bench: Bench, count: int, reading: float) -> None:
    read, get, failing = bench.read_command, bench.get, count // FAILING
    read("all feeds", "status", lines(count + 1), reading)
    read("one feed", "status show-1", has('"records":10'))
    read("a feed's audit entries", "audit show-1", lambda output: output.lines() < count)
    read("quarantine", "quarantine", lines(0))
    read("check", "check --connect", lambda output: not output.has("error"), reading)
    get("overview", "status", lambda output: output.json()["totals"]["failing"] == failing)
    get("metrics", "/metrics", has("feedmill_"))
    get("readiness", "/readyz", lambda output: not output.has("error"))
    get("first feeds", "feeds?limit=10", items("feeds", 10))
    get("failing feeds", "feeds?limit=2&status=failing", items("feeds", 2))
    get("search", "feeds?search=nowhere", items("feeds", 0), reading)
    get("failures", "failures", lambda output: output.json()["codes"][0]["feeds"] == failing)
    get("held records", "held", items("held", 0))
    get("selection", "selection", items("feeds", min(count + 1, MOST_SELECTED)), reading)
    get("one feed", "feeds/show-1", has('"records":10'))
    get("latest audit entries", "audit?limit=1", items("entries", 1))


def change(bench: Bench, feeds: list[str], url: str, writing: float) -> None:
    def shows(text: str) -> Callable[[object], bool]:
        return lambda _: bench.call("GET", "feeds/new").has(text)

    def is_gone(_: object) -> bool:
        return items("feeds", 0)(bench.call("GET", "feeds?search=new"))

    bench.command("add", f"feeds add new {url} --every never", shows('"id":"new"'))
    bench.command("patch", "feeds set new --every 3d", shows('"3d"'))
    bench.command("pause", "feeds pause new", shows('"paused":true'))
    bench.command("remove", "feeds remove new", is_gone)
    bench.settle()
    for interface in (REDIS, API):
        put = partial(bench.ask, interface, {"op": "put", "feed": {"id": "new", "url": url}})
        bench.time("add and scan", interface, put, lambda finished: finished["stats"]["added"] == 10, 0)
        remove = partial(bench.ask, interface, {"op": "remove", "feed": "new"}, "feed.removed")
        bench.time("remove", interface, remove, is_gone, 0)
    chosen = feeds[:MOST_SELECTED]
    pause = partial(bench.call, "POST", "selection", {"op": "pause", "feeds": chosen})
    work = writing * len(chosen) / len(feeds)
    bench.time("pause a selection", API, pause, lambda output: output.json()["applied"] == len(chosen), work)

"""A stock file's changes and single overrides, from the command until the primary's changes are in Redis."""

import json
import re
import statistics
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from .changing import PRICE, ChangingFile, Edits, check_updates, other_code, other_price, read_rows
from .client import RESQUE_QUEUE, Client, Message, own_redis
from .data import Recipe
from .node import Node
from .options import Options
from .report import verdict
from .servers import Process

ROUNDS_PER_RUN = 5
OVERRIDES = 20
OVERRIDE_MS = 50
# The share of prices in which the first stock file differs from the catalogue.
AHEAD = 0.1
PATIENCE_SECONDS = 600
FAILURES = ("scan.failed", "scan.held", "records.held", "command.rejected")
PART = re.compile(rb'"part":(\d+),"parts":(\d+)')
# `plain` and `stock-alone` read the same files as `shop` and `stock`, and are the yardsticks.
CONFIG = """
database = 'state.db'
sink = {{ kind = 'resque', url = 'redis://127.0.0.1:{port}', job = 'feeds.apply' }}
defaults = {{ every = 'never', shape = 'product' }}
feeds = [
  {{ id = 'shop', url = 'shop.csv', baseline = true }},
  {{ id = 'stock', url = 'stock.csv', primary = 'shop' }},
  {{ id = 'plain', url = 'shop.csv', baseline = true }},
  {{ id = 'stock-alone', url = 'stock.csv', baseline = true, required = [] }},
]
"""
RESCANS = {
    "stock": "the supplement, until the primary's changes",
    "stock-alone": "the same file as an ordinary feed",
    "plain": "the primary without a supplement",
    "shop": "the primary with the supplement",
}


@dataclass(frozen=True)
class App:
    daemon: Process
    client: Client

    def next_job(self) -> bytes:
        for _ in range(PATIENCE_SECONDS):
            if popped := self.client.ask("BLPOP", RESQUE_QUEUE, "1"):
                job = bytes(popped[1])
                if any(f'"type":"{failure}"'.encode() in job[:300] for failure in FAILURES):
                    raise RuntimeError(f"wrong answer: {job[:2000]!r}")
                return job
            self.daemon.check()
        raise RuntimeError(f"no message came within {PATIENCE_SECONDS} s")

    def timed(self, command: Message, *, sends: bool = True) -> tuple[float, list[bytes]]:
        """Return the milliseconds until the last part of the changes, and their jobs.

        The jobs are left unparsed, since parsing would take a core from the daemon.
        """
        jobs, is_running = [], command["op"] == "scan"
        started = arrived = time.perf_counter()
        self.client.send(command)
        while sends or is_running:
            job = self.next_job()
            if part := PART.search(job):
                arrived, sends = time.perf_counter(), part[1] != part[2]
                jobs.append(job)
            elif (message := json.loads(job)["args"][0])["type"] == "scan.finished":
                is_running &= message["feed"] != command["feed"]
        # So that the next command meets an idle daemon.
        time.sleep(0.1)
        return (arrived - started) * 1000, jobs

    def rescan(self, feed: str, field: str, edits: Edits) -> float:
        ms, jobs = self.timed({"op": "scan", "feed": feed})
        sent = changes(jobs, "shop", "supplement") if feed == "stock" else changes(jobs, feed, None)
        check_updates(sent, field, edits)
        return ms


def changes(jobs: Iterable[bytes], feed: str, cause: str | None) -> Iterator[Message]:
    for job in jobs:
        message = json.loads(job)["args"][0]
        if (message["feed"], message.get("cause")) != (feed, cause):
            raise RuntimeError(f"wrong answer: not a change of {feed} with the cause {cause}: {job[:500]!r}")
        yield from message["changes"]


@dataclass(frozen=True)
class Supplement:
    name: str
    products: int

    @property
    def about(self) -> str:
        return (
            f"a stock file and overrides for {self.products:,} products, from RPUSH to the changes in Redis"
        )

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return ("redis",)

    def run(self, options: Options) -> Iterator[str]:
        if "feedmill" not in options.binaries:
            return
        source = options.feeds.get(Recipe("csv", self.products).scaled(options.scale)).old
        with options.scratch() as folder, own_redis(folder) as client:
            # The primary changes in a field that the stock file lacks, or the supplement would hide it.
            shop = ChangingFile(folder / "shop.csv", read_rows(source), "mpn", other_code)
            stock = ChangingFile(folder / "stock.csv", stock_rows(source), "price", other_price)
            shop_prices, ahead = list(stock.values), stock.change(AHEAD)
            node = Node(options.binaries["feedmill"], folder)
            (folder / "feedmill.toml").write_text(CONFIG.format(port=client.port))
            with node.daemon() as daemon:
                app = App(daemon, client)
                for feed in ("shop", "plain", "stock-alone"):
                    app.timed({"op": "scan", "feed": feed}, sends=False)
                yield first_merge(app, len(stock.keys), ahead)
                yield from rescans(app, shop, stock, options)
                for feed, prices in (("plain", shop_prices), ("shop", stock.values)):
                    yield from overrides(app, feed, stock.keys, prices, options.scale)
                yield f"\nThe daemon's peak, with all four feeds: {daemon.peak_mib():.0f} MiB."


def stock_rows(catalogue: Path) -> Iterator[list[str]]:
    rows = read_rows(catalogue)
    places = list(map(next(rows).index, ("id", PRICE, "quantity")))
    yield ["id", "price", "quantity"]
    yield from ([row[place] for place in places] for row in rows)


def first_merge(app: App, rows: int, ahead: Edits) -> str:
    ms, jobs = app.timed({"op": "scan", "feed": "stock"})
    check_updates(without_availability(changes(jobs, "shop", "supplement")), "price", ahead)
    count = sum(job.count(b'"op":"updated"') for job in jobs)
    return (
        f"The supplement's first scan and merge: {ms:.0f} ms for {rows:,} rows, which send {count:,} changes."
    )


def without_availability(sent: Iterable[Message]) -> Iterator[Message]:
    """A stock file's quantity implies an availability, which may differ from the catalogue's."""
    for change in sent:
        change["previous"].pop("availability", None)
        if change["previous"]:
            yield change


def rescans(app: App, shop: ChangingFile, stock: ChangingFile, options: Options) -> Iterator[str]:
    samples: defaultdict[str, list[float]] = defaultdict(list)
    rounds, pairs = ROUNDS_PER_RUN * options.runs, (("stock", "stock-alone"), ("shop", "plain"))
    for turn in range(rounds):
        for file, field, feeds in zip((stock, shop), ("price", "mpn"), pairs, strict=True):
            edits = file.change()
            for feed in reversed(feeds) if turn % 2 else feeds:
                samples[feed].append(app.rescan(feed, field, edits))
    ms = {feed: statistics.median(times) for feed, times in samples.items()}
    yield f"\n| {rounds} rescans with {len(edits):,} changes, of | Median ms | Most ms |"
    yield "| --- | ---: | ---: |"
    yield from (f"| {what} | {ms[feed]:.0f} | {max(samples[feed]):.0f} |" for feed, what in RESCANS.items())
    yield f"\n- With the supplement, the primary's rescan takes {ms['shop'] / ms['plain']:.2f}x as long."
    both = ms["stock-alone"] + ms["plain"]
    target = f"within the two ordinary rescans together, {both:.0f} ms ({ms['stock'] / both:.2f}x)"
    yield verdict(target, met=ms["stock"] <= both, scale=options.scale)


def overrides(app: App, feed: str, keys: Sequence[str], prices: Sequence[str], scale: float) -> Iterator[str]:
    random, ms = Random(2), []
    for no in random.sample(range(len(keys)), min(OVERRIDES, len(keys))):
        price = other_price(prices[no], random)
        command = {"op": "override", "feed": feed, "key": keys[no], "set": {"price": price}}
        wall, jobs = app.timed(command)
        check_updates(changes(jobs, feed, "override"), "price", {keys[no]: (prices[no], price)})
        ms.append(wall)
    middle = statistics.median(ms)
    yield f"\n{len(ms)} overrides of {RESCANS[feed]}, in ms: median {middle:.1f}, most {max(ms):.1f}"
    yield verdict(f"a median within {OVERRIDE_MS} ms", met=middle <= OVERRIDE_MS, scale=scale)
    yield verdict(f"each within {OVERRIDE_MS} ms", met=max(ms) <= OVERRIDE_MS, scale=scale)


CASES = (Supplement("supplement", 200_000), Supplement("supplement-10x", 2_000_000))

"""From nginx on loopback, over TLS, to jobs in Redis: a first scan, a `scan` command and a scan window."""

import json
import random
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..data import ROOT, Recipe, generate
from ..measure import Usage, measure, median
from ..polling import Options
from ..polling.servers import ADDRESSES, Nginx, Process, nginx, redis, running
from ..report import verdict
from . import shops
from .client import RESQUE_QUEUE, Client, Message

NEEDS = ("nginx", "redis", "roots", "nokogiri", "ruby-redis")
TOOLS = ("feedmill", "ruby-fork")
SINKS = ("stream", "resque", "sidekiq", "rq", "celery")
CATALOGUE = 200_000
# The Ruby baseline scans one shop in this many, evenly by size.
SAMPLE = 10


@dataclass(frozen=True)
class Bench:
    options: Options
    folder: Path
    server: Nginx
    client: Client

    def url(self, shop: str) -> str:
        host = ADDRESSES[int(shop.removeprefix("shop-")) % len(ADDRESSES)]
        return f"https://{host}:{self.server.port}/shops/{shop}.xml"

    def feedmill(self, state: Path, sink: str, *words: str) -> list[str]:
        """Write a config into `state`, and return a command that uses it."""
        job = "" if sink == "stream" else "job = 'feeds.apply'"
        (state / "feedmill.toml").write_text(
            f"database = 'state.db'\n[defaults]\nevery = 'never'\n"
            f"[fetch]\nallow_networks = ['127.0.0.0/8']\nca_file = '{self.server.ca_file}'\n"
            f"[sink]\nkind = '{sink}'\nurl = 'redis://127.0.0.1:{self.client.port}'\n{job}\n"
        )
        return [str(self.options.feedmill.absolute()), *words, "--config", str(state / "feedmill.toml")]

    @contextmanager
    def daemon(self, feeds: Sequence[shops.Shop]) -> Iterator[Process]:
        """A daemon that has stored the old version of each shop."""
        shops.serve(self.folder, "old")
        with (
            self.options.scratch() as state,
            running(self.feedmill(state, "resque", "run"), state) as process,
        ):
            for shop in feeds:
                self.client.send(
                    {"op": "put", "feed": {"id": shop.id, "url": self.url(shop.id), "baseline": True}}
                )
            self.window(process, "first")
            shops.check(changes(self.client.take("resque")), [])
            yield process

    def window(self, daemon: Process, name: str) -> Usage:
        started, cpu = time.perf_counter(), daemon.cpu()
        self.client.send({"op": "window", "id": name})
        while b'"window.finished"' not in (last := self.client.ask("LINDEX", RESQUE_QUEUE, "-1") or b""):
            daemon.check()
            time.sleep(0.02)
        wall = time.perf_counter() - started
        if failed := json.loads(last)["args"][0]["failed"]:
            raise RuntimeError(f"{len(failed)} scans failed:\n{daemon.log.read_text()[-2000:]}")
        return Usage(wall, daemon.cpu() - cpu, daemon.peak_mib())

    def ruby(self, state: Path, ids: Iterable[str]) -> tuple[Usage, list[shops.Change]]:
        script = ROOT / "benches/compare/peers/fork_per_shop.rb"
        arguments = [script, self.server.ca_file, self.client.port, state, *map(self.url, ids)]
        usage = measure(["ruby", *map(str, arguments)], state / "output", 0)
        return usage, [(job["feed"], job["op"], job["key"]) for job in self.client.take("resque")]


def changes(messages: Iterable[Message]) -> Iterator[shops.Change]:
    for message in messages:
        for change in message.get("changes", []):
            if change["record"]["id"] != change["key"]:
                raise RuntimeError(f"wrong answer: {change}")
            yield message["feed"], change["op"], change["key"]


def first_scan(bench: Bench) -> Iterator[str]:
    options = bench.options
    feed = generate(Recipe("xml", max(1, round(CATALOGUE * options.scale))), bench.folder / "shops").old
    want = [("shop-0", "added", key) for key in shops.keys(feed)]
    feed.rename(feed.with_name("shop-0.xml"))
    rows = [*(SINKS if "feedmill" in options.tools else ()), *({"ruby-fork"} & set(options.tools))]
    samples: dict[str, list[Usage]] = {row: [] for row in rows}
    for row in rows * options.runs:
        with options.scratch() as state:
            if row == "ruby-fork":
                usage, got = bench.ruby(state, ["shop-0"])
            else:
                scan = bench.feedmill(state, row, "scan", bench.url("shop-0"), "--id", "shop-0")
                usage, got = measure(scan, state / "output", 0), list(changes(bench.client.take(row)))
        shops.check(got, want)
        bench.client.ask("FLUSHALL")
        samples[row].append(usage)
    results = {row: median(usages) for row, usages in samples.items()}
    yield "| Sink or peer | Wall s |  CPU s | Peak MiB | Changes per s |"
    yield "| ------------ | -----: | -----: | -------: | ------------: |"
    for row, it in results.items():
        rate = len(want) / it.wall
        yield f"| {row:12} | {it.wall:6.2f} | {it.cpu:6.2f} | {it.peak_mib:8.0f} | {rate:13,.0f} |"
    if options.scale == 1 and "feedmill" in options.tools:
        slowest = max(results[sink].wall for sink in SINKS)
        yield "\n" + verdict("75,000 changes a second, in every sink", met=len(want) / slowest >= 75_000)


def scan_command(bench: Bench) -> Iterator[str]:
    if "feedmill" not in bench.options.tools:
        return
    feeds = shops.cut(generate(Recipe("xml", 200, churn=0.05), bench.folder / "all"), [100], bench.folder)
    millis = []
    with bench.daemon(feeds):
        for version in ("new", "old") * 50 * bench.options.runs:
            shops.serve(bench.folder, version)
            # So that a command meets an idle daemon, at any point of its timers.
            time.sleep(random.uniform(0.02, 0.06))
            messages: list[Message] = []
            started = time.perf_counter()
            bench.client.send({"op": "scan", "feed": feeds[0].id})
            while not messages or messages[-1]["type"] == "changes":
                messages.append(json.loads(bench.client.ask("BLPOP", RESQUE_QUEUE, "0")[1])["args"][0])
            millis.append((time.perf_counter() - started) * 1000)
            shops.check(changes(messages), shops.expected(feeds, version))
    middle, high = statistics.median(millis), statistics.quantiles(millis, n=100)[94]
    yield f"- {len(millis)} commands, in ms: median {middle:.1f}, 95% {high:.1f}, most {max(millis):.1f}"
    yield verdict("a median under 50 ms", met=middle < 50)


def scan_window(bench: Bench) -> Iterator[str]:
    options = bench.options
    count = max(SAMPLE, round(3000 * options.scale))
    catalogue = generate(Recipe("xml", max(1000, round(CATALOGUE * options.scale))), bench.folder / "all")
    feeds = shops.cut(catalogue, shops.long_tail(count, count * 500), bench.folder)
    sizes, sample = sorted(shop.products for shop in feeds), feeds[SAMPLE // 2 :: SAMPLE]
    for order in (feeds, sample):
        random.Random(1).shuffle(order)
    samples: dict[str, list[Usage]] = {tool: [] for tool in TOOLS if tool in options.tools}
    with bench.daemon(feeds if "feedmill" in samples else []) as daemon, options.scratch() as state:
        if "ruby-fork" in samples:
            bench.ruby(state, (shop.id for shop in sample))
        for run in range(options.runs):
            version = ("new", "old")[run % 2]
            shops.serve(bench.folder, version)
            if "feedmill" in samples:
                samples["feedmill"].append(bench.window(daemon, str(run)))
                shops.check(changes(bench.client.take("resque")), shops.expected(feeds, version))
            if "ruby-fork" in samples:
                usage, got = bench.ruby(state, (shop.id for shop in sample))
                shops.check(got, shops.expected(sample, version))
                times = len(feeds) / len(sample)
                samples["ruby-fork"].append(Usage(usage.wall * times, usage.cpu * times, usage.peak_mib))
    results = {tool: median(usages) for tool, usages in samples.items()}
    ours = results.get("feedmill")
    yield "| Tool      | Wall s |  CPU s | Peak MiB | Wall ratio | CPU ratio |"
    yield "| --------- | -----: | -----: | -------: | ---------: | --------: |"
    for tool, it in results.items():
        ratios = f"{it.wall / ours.wall:9.2f}x | {it.cpu / ours.cpu:8.2f}x" if ours else f"{'':10} | {'':9}"
        yield f"| {tool:9} | {it.wall:6.2f} | {it.cpu:6.2f} | {it.peak_mib:8.0f} | {ratios} |"
    yield f"\n- {count:,} shops, {sum(sizes):,} products: median {sizes[count // 2]:,}, most {sizes[-1]:,}"
    yield f"- Every body differs from the last; {len(shops.expected(feeds, 'new')):,} changes"
    if "ruby-fork" in results:
        share = sum(shop.products for shop in sample) / sum(sizes)
        yield f"- Ruby scanned 1 shop in {SAMPLE} ({share:.1%} of the products), and is scaled by shops"
        if ours and options.scale == 1:
            yield verdict("25x ruby-fork", met=results["ruby-fork"].wall >= 25 * ours.wall)


@dataclass(frozen=True)
class Delivery:
    name: str
    about: str
    measure: Callable[[Bench], Iterator[str]]

    def run(self, options: Options) -> Iterator[str]:
        with options.scratch() as folder, nginx(folder, "") as server, redis(folder) as queue:
            client = Client(queue.port)
            with client.socket, client.replies:
                yield from self.measure(Bench(options, folder, server, client))


CASES = (
    Delivery(
        "first-scan-to-redis", "200,000 products, XML, from the start of `scan` to its exit", first_scan
    ),
    Delivery("scan-command", "100 products with changes, from RPUSH to `scan.finished`", scan_command),
    Delivery("scan-window", "shops of long-tailed sizes, 1% churn, to Resque jobs", scan_window),
)

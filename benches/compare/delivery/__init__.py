"""From nginx on loopback, over TLS, to jobs in Redis: a first scan, a `scan` command and a scan window."""

import json
import random
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..client import RESQUE_QUEUE, Client, Message, own_redis
from ..data import ROOT, Recipe
from ..measure import Usage, measure, median
from ..node import Node, window
from ..options import Options
from ..report import against_baseline, verdict
from ..servers import ADDRESSES, NEEDS, Nginx, Process, nginx
from . import shops

PEERS = ("ruby-fork",)
NEW_SINKS = ("bullmq", "laravel")
SINKS = ("stream", "resque", "sidekiq", "rq", "celery", *NEW_SINKS)
CATALOGUE = 200_000
# The Ruby peer scans one shop in this many, evenly by size.
SAMPLE = 10
UNSCHEDULED = "[defaults]\nevery = 'never'"


@dataclass(frozen=True)
class Bench:
    options: Options
    folder: Path
    server: Nginx
    client: Client

    def url(self, shop: str) -> str:
        host = ADDRESSES[int(shop.removeprefix("shop-")) % len(ADDRESSES)]
        return f"https://{host}:{self.server.port}/shops/{shop}.xml"

    @contextmanager
    def daemons(self, feeds: Sequence[shops.Shop]) -> Iterator[dict[str, tuple[Process, Client]]]:
        """For each Feedmill, a daemon that has stored the old version of each shop, and its Redis."""
        shops.serve(self.folder, "old")
        with ExitStack() as stack:
            daemons = {}
            for tool, binary in self.options.binaries.items():
                node = Node(binary, stack.enter_context(self.options.scratch()))
                client = stack.enter_context(own_redis(node.folder))
                node.configure(self.server, client.port, sink="resque", more=UNSCHEDULED)
                process = stack.enter_context(node.daemon())
                for shop in feeds:
                    client.send(
                        {"op": "put", "feed": {"id": shop.id, "url": self.url(shop.id), "baseline": True}}
                    )
                window(process, client, "first")
                shops.check(changes(client.take("resque")), [])
                daemons[tool] = process, client
            yield daemons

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
    feed = options.feeds.get(Recipe("xml", max(1, round(CATALOGUE * options.scale)))).old
    want = [("shop-0", "added", key) for key in shops.keys(feed)]
    (bench.folder / "shops").mkdir()
    (bench.folder / "shops/shop-0.xml").symlink_to(feed)
    rows = [(tool, sink) for sink in SINKS for tool in options.binaries]
    rows = [(tool, sink) for tool, sink in rows if tool != "baseline" or sink not in NEW_SINKS]
    rows += [(peer, "resque") for peer in PEERS if peer in options.tools]
    samples: dict[tuple[str, str], list[Usage]] = {row: [] for row in rows}
    for tool, sink in rows * options.runs:
        with options.scratch() as state:
            if tool == "ruby-fork":
                usage, got = bench.ruby(state, ["shop-0"])
            else:
                node = Node(options.binaries[tool], state)
                node.configure(bench.server, bench.client.port, sink=sink, more=UNSCHEDULED)
                scan = node.arguments("scan", bench.url("shop-0"), "--id", "shop-0")
                usage, got = measure(scan, state / "output", 0), list(changes(bench.client.take(sink)))
        shops.check(got, want)
        bench.client.ask("FLUSHALL")
        samples[tool, sink].append(usage)
    results = {row: median(usages) for row, usages in samples.items()}
    yield "\n| Sink    | Tool      | Wall s |  CPU s | Peak MiB | Changes per s | Wall ratio |"
    yield "| ------- | --------- | -----: | -----: | -------: | ------------: | ---------: |"
    for (tool, sink), it in results.items():
        ours = results.get(("feedmill", sink))
        figures = f"{it.wall:6.2f} | {it.cpu:6.2f} | {it.peak_mib:8.0f} | {len(want) / it.wall:13,.0f}"
        ratio = f"{it.wall / ours.wall:.2f}x" if ours else ""
        yield f"| {sink:7} | {tool:9} | {figures} | {ratio:>10} |"
    if options.scale == 1 and "feedmill" in options.tools:
        slowest = max(results["feedmill", sink].wall for sink in SINKS)
        yield "\n" + verdict("75,000 changes a second, in every sink", met=len(want) / slowest >= 75_000)
        for sink in NEW_SINKS:
            share = results["feedmill", "stream"].wall / results["feedmill", sink].wall
            yield verdict(f"{sink} at 0.8x the stream's rate ({share:.2f}x)", met=share >= 0.8)


def scan_command(bench: Bench) -> Iterator[str]:
    if not bench.options.binaries:
        return
    feeds = shops.cut(bench.options.feeds.get(Recipe("xml", 200, churn=0.05)), [100], bench.folder)
    samples: dict[str, list[float]] = {tool: [] for tool in bench.options.binaries}
    with bench.daemons(feeds) as daemons:
        for version in ("new", "old") * 50 * bench.options.runs:
            shops.serve(bench.folder, version)
            for tool, (_, client) in daemons.items():
                # So that a command meets an idle daemon, at any point of its timers.
                time.sleep(random.uniform(0.02, 0.06))
                messages: list[Message] = []
                started = time.perf_counter()
                client.send({"op": "scan", "feed": feeds[0].id})
                while not messages or messages[-1]["type"] == "changes":
                    messages.append(json.loads(client.ask("BLPOP", RESQUE_QUEUE, "0")[1])["args"][0])
                samples[tool].append((time.perf_counter() - started) * 1000)
                shops.check(changes(messages), shops.expected(feeds, version))
    figures = {}
    for tool, millis in samples.items():
        middle, high = statistics.median(millis), statistics.quantiles(millis, n=100)[94]
        figures[tool] = {"median": middle, "95%": high}
        yield f"\n{tool}:\n"
        yield f"- {len(millis)} commands, in ms: median {middle:.1f}, 95% {high:.1f}, most {max(millis):.1f}"
        yield verdict("a median under 50 ms", met=middle < 50)
    yield from against_baseline(figures)


def scan_window(bench: Bench) -> Iterator[str]:
    options = bench.options
    count = max(SAMPLE, round(3000 * options.scale))
    catalogue = options.feeds.get(Recipe("xml", max(1000, round(CATALOGUE * options.scale))))
    feeds = shops.cut(catalogue, shops.long_tail(count, count * 500), bench.folder)
    sizes, sample = sorted(shop.products for shop in feeds), feeds[SAMPLE // 2 :: SAMPLE]
    for order in (feeds, sample):
        random.Random(1).shuffle(order)
    samples: dict[str, list[Usage]] = {
        tool: [] for tool in (*options.binaries, *PEERS) if tool in options.tools
    }
    with bench.daemons(feeds) as daemons, options.scratch() as state:
        if "ruby-fork" in samples:
            bench.ruby(state, (shop.id for shop in sample))
        for run in range(options.runs):
            version = ("new", "old")[run % 2]
            shops.serve(bench.folder, version)
            for tool, (daemon, client) in daemons.items():
                samples[tool].append(window(daemon, client, str(run)))
                shops.check(changes(client.take("resque")), shops.expected(feeds, version))
            if "ruby-fork" in samples:
                usage, got = bench.ruby(state, (shop.id for shop in sample))
                shops.check(got, shops.expected(sample, version))
                times = len(feeds) / len(sample)
                samples["ruby-fork"].append(Usage(usage.wall * times, usage.cpu * times, usage.peak_mib))
    results = {tool: median(usages) for tool, usages in samples.items()}
    ours = results.get("feedmill")
    yield "\n| Tool      | Wall s |  CPU s | Peak MiB | Wall ratio | CPU ratio |"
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
            yield verdict("50x ruby-fork", met=results["ruby-fork"].wall >= 50 * ours.wall)
    if ours and options.scale == 1:
        yield verdict("under 128 MiB", met=ours.peak_mib < 128)


@dataclass(frozen=True)
class Delivery:
    name: str
    about: str
    measure: Callable[[Bench], Iterator[str]]

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return (*NEEDS, "nokogiri", "ruby-redis") if "ruby-fork" in tools else NEEDS

    def run(self, options: Options) -> Iterator[str]:
        with options.scratch() as folder, nginx(folder) as server, own_redis(folder) as client:
            yield from self.measure(Bench(options, folder, server, client))


CASES = (
    Delivery(
        "first-scan-to-redis", "200,000 products, XML, from the start of `scan` to its exit", first_scan
    ),
    Delivery("scan-command", "100 products with changes, from RPUSH to `scan.finished`", scan_command),
    Delivery("scan-window", "shops of long-tailed sizes, 1% churn, to Resque jobs", scan_window),
)

"""From nginx on loopback, over TLS, to jobs in Redis: a first scan, a `scan` command and scan windows."""

import json
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ..client import RESQUE_QUEUE, Message, own_redis
from ..data import Recipe
from ..measure import Usage, measure, median
from ..node import Node
from ..options import Options
from ..report import against_baseline, verdict
from ..servers import NEEDS, nginx
from . import shops, windows
from .bench import CATALOGUE, UNSCHEDULED, Bench, changes

PEERS = windows.PEERS
NEW_SINKS = ("bullmq", "laravel")
SINKS = ("stream", "resque", "sidekiq", "rq", "celery", *NEW_SINKS)


def first_scan(bench: Bench) -> Iterator[str]:
    options = bench.options
    feed = options.feeds.get(Recipe("xml", max(1, round(CATALOGUE * options.scale)))).old
    want = [("shop-0", "added", key) for key in shops.keys(feed)]
    (bench.folder / "shops").mkdir()
    (bench.folder / "shops/shop-0.xml").symlink_to(feed)
    rows = [(tool, sink) for sink in SINKS for tool in options.binaries]
    rows = [(tool, sink) for tool, sink in rows if tool != "baseline" or sink not in NEW_SINKS]
    rows += [("ruby-fork", "resque")] if "ruby-fork" in options.tools else []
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
    Delivery("scan-window", "shops of long-tailed sizes, 1% churn, to Resque jobs", windows.long_tailed),
    Delivery("small-window", "shops of 140 products, 1% churn, to Resque jobs", windows.small),
)

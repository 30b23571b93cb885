"""A small feed's changes beside a huge first scan on another route, and what traces cost."""

import json
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

from .client import RESQUE_QUEUE, Message, own_redis
from .data import Recipe
from .delivery import Delivery, shops
from .delivery.bench import UNSCHEDULED, Bench, changes
from .node import Node, window
from .report import verdict

BULK_QUEUE = "resque:queue:bulk"
BULK_RECORDS = 2_000_000
ROUTE = "[[routes]]\nfeeds = 'big'\nqueue = 'bulk'\nmax_queued = 500"


def beside_bulk(bench: Bench) -> Iterator[str]:
    options, client = bench.options, bench.client
    if "feedmill" not in options.binaries:
        return
    feeds = shops.cut(options.feeds.get(Recipe("xml", 200, churn=0.05)), [100], bench.folder)
    shops.serve(bench.folder, "old")
    records = round(BULK_RECORDS * options.scale)
    with (bench.folder / "big.csv").open("w") as big:
        big.write("id,title,text\n")
        big.writelines(f"{no},Product {no},{f'word{no % 997} ' * 30}\n" for no in range(records))
    node = Node(options.binaries["feedmill"], bench.folder)
    more = f"{UNSCHEDULED}\n{ROUTE}\n[[feeds]]\nid = 'big'\nurl = 'big.csv'"
    node.configure(bench.server, client.port, sink="resque", more=more)
    millis: list[float] = []
    taken = 0
    with node.daemon() as daemon:
        client.send({"op": "put", "feed": {"id": "shop-0", "url": bench.url("shop-0"), "baseline": True}})
        client.send({"op": "scan", "feed": "shop-0"}, {"op": "scan", "feed": "big"})
        while client.ask("EXISTS", BULK_QUEUE) != b"1":
            daemon.check()
            time.sleep(0.01)
        client.ask("DEL", RESQUE_QUEUE)
        # The first scan also sends `feed.updated` and `scan.finished`.
        while taken < -(-records // 500) + 2:
            version = ("new", "old")[len(millis) % 2]
            shops.serve(bench.folder, version)
            messages: list[Message] = []
            started = time.perf_counter()
            client.send({"op": "scan", "feed": "shop-0"})
            while not messages or messages[-1]["type"] == "changes":
                messages.append(json.loads(client.ask("BLPOP", RESQUE_QUEUE, "0")[1])["args"][0])
            millis.append((time.perf_counter() - started) * 1000)
            shops.check(changes(messages), shops.expected(feeds, version))
            queued = int(client.ask("LLEN", BULK_QUEUE))
            client.ask("LTRIM", BULK_QUEUE, str(queued), "-1")
            taken += queued
    middle, high = statistics.median(millis), statistics.quantiles(millis, n=20)[18]
    yield f"{len(millis)} commands, in ms: median {middle:.0f}, 95% {high:.0f}, most {max(millis):.0f}"
    yield verdict("each within 100 ms", met=max(millis) <= 100)


class Collector(BaseHTTPRequestHandler):
    scans = 0

    def do_POST(self) -> None:
        Collector.scans += self.rfile.read(int(self.headers["Content-Length"])).count(b"feedmill.outcome")
        self.send_response(200)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


def traced(bench: Bench) -> Iterator[str]:
    options = bench.options
    if "feedmill" not in options.binaries:
        return
    count = max(10, round(300 * options.scale))
    feeds = shops.cut(
        options.feeds.get(Recipe("xml", 50_000)), shops.long_tail(count, count * 500), bench.folder
    )
    shops.serve(bench.folder, "old")
    with ExitStack() as stack:
        collector = stack.enter_context(HTTPServer(("127.0.0.1", 0), Collector))
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        stack.callback(collector.shutdown)
        daemons = []
        for trace in ("", f"[trace]\nendpoint = 'http://127.0.0.1:{collector.server_port}'"):
            node = Node(options.binaries["feedmill"], stack.enter_context(options.scratch()))
            client = stack.enter_context(own_redis(node.folder))
            node.configure(bench.server, client.port, sink="resque", more=f"{UNSCHEDULED}\n{trace}")
            daemons.append((stack.enter_context(node.daemon()), client))
            client.send(
                *(
                    {"op": "put", "feed": {"id": it.id, "url": bench.url(it.id), "baseline": True}}
                    for it in feeds
                )
            )
            window(*daemons[-1], "first")
            shops.check(changes(client.take("resque")), [])
        before = [daemon.cpu() for daemon, _ in daemons]
        for run in range(10 * options.runs):
            version = ("new", "old")[run % 2]
            shops.serve(bench.folder, version)
            for daemon, client in daemons:
                window(daemon, client, str(run))
                shops.check(changes(client.take("resque")), shops.expected(feeds, version))
        off, on = (daemon.cpu() - start for (daemon, _), start in zip(daemons, before, strict=True))
    if Collector.scans != count * (10 * options.runs + 1):
        raise RuntimeError(f"wrong answer: {Collector.scans} scans were exported")
    yield f"{off:.2f} CPU s without traces, and {on:.2f} with them."
    yield verdict(f"at most 5% more ({on / off:.3f}x)", met=on <= off * 1.05)


CASES = (
    Delivery("routes", "a `scan` of 100 products while 2,000,000 go to another queue", beside_bulk),
    Delivery("traces", "scan windows over 300 shops, with every span exported and with none", traced),
)

"""All that reads or changes the records of one feed with the product shape.

What needs every record has one pass of the usual parser over the feed's file in its floor.
"""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from ..client import Message
from .bench import API, COMMAND_LINE, REDIS, Bench, has, items, lines
from .reading import has_stats
from .shapes import CATALOGUE, FAULTY, STOCK, changed, key, price

BATCH = 500
MOST_PROBLEMS = 10_000


def now() -> str:
    """A second in which nothing else happens."""
    moment = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    time.sleep(1.1)
    return moment


def time_all(bench: Bench, size: int) -> None:
    shop = Shop(bench, CATALOGUE.records(size))
    shop.scan_from_the_command_line()
    shop.read_from_the_command_line()
    with bench.daemon():
        shop.read_through_the_api()
        for interface in (REDIS, API):
            shop.command(interface)
        shop.supplement()
        shop.hold()
        shop.upload()
    shop.maintain()


class Shop:
    def __init__(self, bench: Bench, count: int) -> None:
        self.bench, self.count = bench, count
        self.files = [CATALOGUE.file(bench.shared, count, version) for version in (0, 1)]
        self.one_pass = bench.pass_seconds(self.files[0], count)
        self.messages = -(-count // BATCH)
        self.problems = min(count // FAULTY, MOST_PROBLEMS)
        self.changing = key(next(no for no in reversed(range(count)) if price(no, 0) != price(no, 1)))
        self.version = 0
        self.earlier = ""

    def is_whole(self, last: Message) -> bool:
        return bool(last["part"] == last["parts"] == self.messages)

    def publish_next(self) -> None:
        self.version = 1 - self.version
        self.bench.publish(self.files[self.version], "shop.csv")

    def scan_from_the_command_line(self) -> None:
        bench, count = self.bench, self.count

        def sent(words: str) -> Message:
            bench.run(words)
            return bench.last_message()

        def timed(name: str, words: str, work: float, **stats: int) -> None:
            bench.time(name, COMMAND_LINE, partial(sent, words), has_stats(**stats), work)

        url = bench.publish(self.files[0], "shop.csv")
        bench.run(f"feeds add shop {url} --every never {CATALOGUE.flags}")
        timed("first scan", "scan shop", self.one_pass, added=count)
        self.earlier = now()
        self.publish_next()
        bench.read_command("dry run", "scan shop --dry-run", lines(changed(count)), self.one_pass)
        timed("rescan", "scan shop", self.one_pass, updated=changed(count))
        bench.command(
            "scan that gets a 304", "scan shop", lambda _: bench.run("history shop").has("not_modified")
        )
        override = partial(sent, f"override shop {key(1)} --set brand=First")
        bench.time("first override", COMMAND_LINE, override, has_brand("First"), 0)
        override = partial(sent, f"override shop {key(2)} --set brand=Second")
        bench.time("override", COMMAND_LINE, override, has_brand("Second"), 0)
        bench.time("resync", COMMAND_LINE, partial(sent, "resync shop"), self.is_whole, self.one_pass)

    def read_from_the_command_line(self) -> None:
        read, count, one, whole = self.bench.read_command, self.count, self.changing, self.one_pass
        read("one feed", "status shop", has(f'"records":{count}'))
        read("settings", "feeds show shop", has("product"))
        read("past scans", "history shop", has('"updated"'))
        read("a record's history", f"history shop --key {one}", has('"updated"'))
        read("one record", f"export shop --key {one}", lines(1))
        read("one record as it was", f"export shop --key {one} --at {self.earlier}", lines(1))
        read("search", f"export shop --search {one}", lines(1), whole)
        read("export", "export shop", lines(count), whole)
        read("export as it was", f"export shop --at {self.earlier}", lines(count), whole)
        read("changed fields", f"changes --since {self.earlier} shop", has('"price"'), whole / 100)
        read("overrides", "overrides shop", lines(2))
        read("problems", "problems shop", lines(self.problems))
        read("problems as a workbook", "problems shop --output xlsx", has("PK"))

    def read_through_the_api(self) -> None:
        get, count, one, whole = self.bench.get, self.count, self.changing, self.one_pass
        get("one feed", "feeds/shop", has(f'"records":{count}'))
        get("settings", "feeds/shop/settings", has("product"))
        get("past scans", "feeds/shop/history", has('"updated"'))
        get("latest changes", "feeds/shop/changes?limit=25", items("changes", 25))
        get("a record's history", f"feeds/shop/changes?key={one}", has('"updated"'))
        get("one record", f"feeds/shop/records?key={one}", items("records", 1))
        get("one record as it was", f"feeds/shop/records?key={one}&at={self.earlier}", items("records", 1))
        get("origins", f"feeds/shop/origins?key={key(1)}", has("First"))
        get("first records", "feeds/shop/records?limit=25", items("records", 25))
        get("last records", f"feeds/shop/records?limit=25&after={count - 10}", items("records", 10))
        get("search", f"feeds/shop/records?search={one}", items("records", 1), whole)
        get("export", "feeds/shop/export", lines(count), whole)
        get("export as it was", f"feeds/shop/export?at={self.earlier}", lines(count), whole)
        get("overrides", "feeds/shop/overrides", items("overrides", 2))
        get("problems", "feeds/shop/problems", items("problems", self.problems))
        get("problems as a workbook", "feeds/shop/problems?format=xlsx", has("PK"))

    def command(self, interface: str) -> None:
        bench, count = self.bench, self.count

        def timed(name: str, command: Message, work: float, **stats: int) -> None:
            ask = partial(bench.ask, interface, {"feed": "shop", **command})
            bench.time(name, interface, ask, has_stats(**stats), work)

        def resync() -> Message:
            bench.submit(interface, {"op": "resync", "feed": "shop"})
            return bench.last_part(self.messages)

        def inspect() -> Message:
            trial = {"id": "shop", "ignore": ["brand"]}
            if interface == API:
                return bench.call("POST", "inspect", trial).json()
            return bench.ask(REDIS, {"op": "inspect", "feed": trial}, "feed.inspected")

        self.publish_next()
        timed("rescan", {"op": "scan"}, self.one_pass, updated=changed(count))
        timed("scan that gets a 304", {"op": "scan"}, 0)
        timed("override", {"op": "override", "key": key(3), "set": {"brand": interface}}, 0, updated=1)
        bench.time("resync", interface, resync, self.is_whole, self.one_pass)
        bench.time("try settings", interface, inspect, lambda it: it["effect"]["added"] == 0, self.one_pass)

    def supplement(self) -> None:
        bench, count = self.bench, self.count

        def scan(messages: int) -> Message:
            bench.client.send({"op": "scan", "feed": "stock"})
            return bench.last_part(messages)

        url = bench.publish(STOCK.file(bench.shared, count, 0), "stock.csv")
        bench.run(f"feeds add stock {url} --every never --primary shop {CATALOGUE.flags}")
        bench.time("first supplement", REDIS, partial(scan, self.messages), is_last_part, self.one_pass)
        bench.settle()
        new = STOCK.file(bench.shared, count, 1)
        bench.publish(new, "stock.csv")
        rescan = partial(scan, -(-changed(count) // BATCH))
        bench.time("rescan a supplement", REDIS, rescan, is_last_part, bench.pass_seconds(new, count))
        bench.settle()

    def hold(self) -> None:
        bench, kept = self.bench, self.count * 3 // 4
        held, short = self.count - kept, CATALOGUE.file(bench.shared, kept, self.version)
        bench.publish(short, "shop.csv")
        scan = partial(bench.ask, REDIS, {"op": "scan", "feed": "shop"}, "removals.held")
        bench.time("hold removals", REDIS, scan, lambda message: message["held"] == held, self.one_pass)
        bench.settle()
        bench.read_command("all held changes", "held shop", lines(held), self.one_pass)
        bench.get("first held changes", "feeds/shop/held?limit=25", items("changes", 25))
        reject = partial(bench.ask, API, {"op": "reject", "feed": "shop"}, "removals.held")
        bench.time("reject", API, reject, lambda message: message["held"] == held, self.one_pass)
        approve = partial(bench.ask, REDIS, {"op": "approve", "feed": "shop"}, "changes")
        bench.time("approve", REDIS, approve, lambda it: it["changes"][0]["op"] == "removed", self.one_pass)
        bench.settle()

    def upload(self) -> None:
        bench = self.bench

        def send(version: int) -> Message:
            with self.files[version].open("rb") as file:
                bench.call("PUT", "feeds/pushed/content", file)
            return bench.answer("scan.finished")

        bench.call("PUT", "feeds/pushed", {"url": "upload:", "baseline": True})
        send(0)
        is_right = has_stats(updated=changed(self.count))
        bench.time("upload", API, partial(send, 1), is_right, self.one_pass)
        bench.call("DELETE", "feeds/pushed")

    def maintain(self) -> None:
        bench = self.bench
        is_whole = has(f'"records":{self.count * 3 // 4}')
        bench.copy_database(lambda copy: is_whole(bench.run(f"status shop --db {copy}")))
        bench.command(
            "remove", "feeds remove shop", lambda _: not bench.run("status").has("shop"), self.one_pass
        )


def has_brand(brand: str) -> Callable[[Message], bool]:
    return lambda message: bool(message["changes"][0]["record"]["brand"] == brand)


def is_last_part(message: Message) -> bool:
    return bool(message["part"] == message["parts"] and message["cause"] == "supplement")

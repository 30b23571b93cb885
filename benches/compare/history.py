"""What a month of `keep_history` adds to the database and to a rescan, and how fast it answers."""

import http.client
import json
import sqlite3
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlencode

from .changing import PRICE, ChangingFile, check_updates, other_price, read_rows, shaped
from .client import Message
from .commands import Api
from .data import Recipe
from .measure import measure
from .node import Node
from .options import Options
from .report import verdict
from .servers import free_port

PRODUCTS = 200_000
# The hourly scans of 30 days. They are made one after another, so none is old enough to be deleted.
MONTH = 720
MOST_SIZE = 1.5
MOST_TIME = 1.1
TARGET_MS = 200
REPEATS = 5
TOKEN = "benchmark"
CONFIG = """
database = '{folder}/state.db'
sink = {{ retain = '1s' }}
admin = {{ listen = '127.0.0.1:{port}', token = '{token}' }}
[[feeds]]
id = 'shop'
url = '{feed}'
every = 'never'
shape = 'product'
baseline = true
{more}
"""


@dataclass(frozen=True)
class Question:
    about: str
    # These are both the API's parameters and the flags of `export`.
    parameters: Mapping[str, str]
    # The price of each record in the answer, by its key.
    prices: Mapping[str, str]

    def check(self, records: Sequence[Message]) -> None:
        got = [(it["key"], it["record"]["price"]) for it in records]
        if got != [(key, shaped("price", price)) for key, price in self.prices.items()]:
            raise RuntimeError(f"wrong answer to {self.parameters}: {got[:10]}, and not {self.prices}")


@dataclass(frozen=True)
class Shop:
    """A database with the one feed."""

    node: Node
    port: int

    @staticmethod
    def create(binary: Path, folder: Path, feed: Path, more: str) -> "Shop":
        folder.mkdir()
        port = free_port()
        config = CONFIG.format(folder=folder, port=port, token=TOKEN, feed=feed, more=more)
        (folder / "feedmill.toml").write_text(config)
        return Shop(Node(binary, folder), port)

    def timed(self, *words: str) -> tuple[float, list[Message]]:
        """Return a command's milliseconds and the lines that it printed."""
        output = self.node.folder / "output"
        usage = measure(self.node.arguments(*words), output, 0)
        return usage.wall * 1000, [json.loads(line) for line in output.read_bytes().splitlines()]

    def number(self, query: str) -> int:
        with closing(sqlite3.connect(self.node.folder / "state.db")) as database:
            return int(database.execute(query).fetchone()[0])

    def settled_bytes(self) -> int:
        """The pages in use, once a daemon has deleted the messages, as it does after `retain`."""
        with self.node.daemon() as daemon:
            daemon.wait_until(lambda: self.number("SELECT COUNT(*) FROM outbox") == 0)
        return self.number("SELECT SUM(pgsize) FROM dbstat('main', 1)")

    def through_api(self, questions: Sequence[Question]) -> Iterator[tuple[str, float]]:
        with self.node.daemon(), closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            api = Api(connection, {"Authorization": f"Bearer {TOKEN}"})
            for question in questions:
                ms = []
                for _ in range(REPEATS):
                    started = time.perf_counter()
                    answer = api.call("GET", f"feeds/shop/records?{urlencode(question.parameters)}")
                    ms.append((time.perf_counter() - started) * 1000)
                    question.check(json.loads(answer)["records"])
                yield f"{question.about}, API", statistics.median(ms)

    def through_export(self, questions: Sequence[Question]) -> Iterator[tuple[str, float]]:
        for question in questions:
            flags = [f"--{name}={value}" for name, value in question.parameters.items()]
            answers = [self.timed("export", "shop", *flags) for _ in range(REPEATS)]
            for _, records in answers:
                question.check(records)
            yield f"{question.about}, `export`", statistics.median(ms for ms, _ in answers)


@dataclass(frozen=True)
class Figures:
    products: int
    # Each pair is with history and without it.
    sizes: tuple[int, int]
    rescan_ms: tuple[float, float]
    answer_ms: Mapping[str, float]


@dataclass(frozen=True)
class History:
    name: str
    # How many times larger than `PRODUCTS` the feed is.
    times: int
    default_scans: int

    @property
    def about(self) -> str:
        return f"scans of {PRODUCTS * self.times:,} products, 1% new prices, with `keep_history` and without"

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return ()

    def run(self, options: Options) -> Iterator[str]:
        if "feedmill" not in options.binaries:
            return
        scans = options.scans or self.default_scans
        if scans != MONTH:
            yield f"{scans} scans, and not a month's {MONTH}, which `--scans {MONTH}` makes."
        small = keep_and_ask(options, PRODUCTS, scans)
        if self.times == 1:
            yield from costs(small, scans, options.scale)
            yield from answers(small, scans, options.scale)
        else:
            large = keep_and_ask(options, PRODUCTS * self.times, scans)
            yield from costs(large, scans, options.scale)
            yield from growth(small, large, options.scale)


def keep_and_ask(options: Options, products: int, scans: int) -> Figures:
    source = options.feeds.get(Recipe("csv", products).scaled(options.scale)).old
    with options.scratch() as folder:
        feed = ChangingFile(folder / "shop.csv", read_rows(source), PRICE, other_price)
        kept, plain = (
            Shop.create(options.binaries["feedmill"], folder / name, feed.path, more)
            for name, more in (("kept", "keep_history = '30d'"), ("plain", "keep_history = 'never'"))
        )
        for shop in (kept, plain):
            shop.node.quietly("scan", "shop")
        oldest, first_prices = datetime.now(UTC), list(feed.values)
        # A time counts to the end of its second, in which nothing may change.
        time.sleep(1)
        ms: dict[Shop, list[float]] = {kept: [], plain: []}
        for turn in range(scans):
            edits = feed.change()
            for shop in (kept, plain) if turn % 2 else (plain, kept):
                wall, changes = shop.timed("scan", "shop")
                check_updates(changes, "price", edits)
                ms[shop].append(wall)
        sizes = kept.settled_bytes(), plain.settled_bytes()
        asked = questions(feed, first_prices, oldest)
        answer_ms = dict(sorted([*kept.through_api(asked), *kept.through_export(asked)]))
    # The mean, since it counts the few scans that compact the snapshot.
    return Figures(len(feed.keys), sizes, (statistics.mean(ms[kept]), statistics.mean(ms[plain])), answer_ms)


def questions(feed: ChangingFile, first_prices: Sequence[str], oldest: datetime) -> list[Question]:
    changed = max(no for no, price in enumerate(first_prices) if price != feed.values[no])
    key, at = feed.keys[changed], f"{oldest:%Y-%m-%dT%H:%M:%SZ}"
    last = {feed.keys[-1]: feed.values[-1]}
    return [
        Question("A search for the last record", {"search": feed.last_row["name"].lower()}, last),
        Question("A search that finds nothing", {"search": "zeppelin"}, {}),
        Question("One record at the oldest time", {"key": key, "at": at}, {key: first_prices[changed]}),
    ]


def costs(figures: Figures, scans: int, scale: float) -> Iterator[str]:
    (size, plain_size), (ms, plain_ms) = figures.sizes, figures.rescan_ms
    yield f"\n| {figures.products:,} products, {scans} scans | Database MB | Mean rescan ms |"
    yield "| --- | ---: | ---: |"
    yield f"| With history | {size / 1e6:.1f} | {ms:.1f} |"
    yield f"| Without | {plain_size / 1e6:.1f} | {plain_ms:.1f} |\n"
    target = f"a database at most {MOST_SIZE}x as large ({size / plain_size:.2f}x)"
    yield monthly_verdict(target, scans, met=size <= plain_size * MOST_SIZE, scale=scale)
    target = f"a rescan at most {MOST_TIME}x as long ({ms / plain_ms:.2f}x)"
    yield verdict(target, met=ms <= plain_ms * MOST_TIME, scale=scale)


def answers(figures: Figures, scans: int, scale: float) -> Iterator[str]:
    yield "\n| Question | Median ms |\n| --- | ---: |"
    yield from (f"| {question} | {ms:.0f} |" for question, ms in figures.answer_ms.items())
    slowest = max(figures.answer_ms.values())
    target = f"each within {TARGET_MS} ms (the slowest takes {slowest:.0f})"
    yield "\n" + monthly_verdict(target, scans, met=slowest <= TARGET_MS, scale=scale)


def growth(small: Figures, large: Figures, scale: float) -> Iterator[str]:
    ratios = {question: ms / small.answer_ms[question] for question, ms in large.answer_ms.items()}
    yield f"\n| Question | Median ms in {small.products:,} | In {large.products:,} | Ratio |"
    yield "| --- | ---: | ---: | ---: |"
    for it, ratio in ratios.items():
        yield f"| {it} | {small.answer_ms[it]:.0f} | {large.answer_ms[it]:.0f} | {ratio:.1f}x |"
    most, times = max(ratios.values()), large.products / small.products
    target = f"growing no faster than the feed's {times:.0f}x (at most {most:.1f}x)"
    yield "\n" + verdict(target, met=most <= times, scale=scale)


def monthly_verdict(target: str, scans: int, *, met: bool, scale: float) -> str:
    """A shorter history meets these targets more easily, so its verdict says so."""
    return verdict(target, met=met, scale=scale) + ("" if scans == MONTH else f", after {scans} scans")


# A month of the large feed would take most of an hour.
CASES = (History("history", 1, MONTH), History("history-10x", 10, MONTH // 10))

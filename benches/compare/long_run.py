"""Many scans of one changing feed, to see that time, memory and the database stay level."""

import json
import random
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .data import Recipe
from .measure import Usage, measure
from .options import Options
from .report import against_baseline, verdict

SCANS = 1000
TENTH = SCANS // 10
PRODUCTS = 20_000
END = b"</product>\n"


@dataclass
class Series:
    """One Feedmill's scans of the feed."""

    binary: Path
    folder: Path
    feed: Path
    usages: defaultdict[str, list[Usage]] = field(default_factory=lambda: defaultdict(list))
    sizes: list[int] = field(default_factory=list)

    def scan(self, database: str) -> Usage:
        command = [self.binary, "scan", self.feed, "--db", self.folder / database, "--output", "jsonl"]
        return measure([str(word) for word in command], self.folder / "output", 0)

    def rescan(self, database: str, want: Sequence[str]) -> None:
        self.usages[database].append(self.scan(database))
        ops = [json.loads(line)["op"] for line in (self.folder / "output").read_bytes().splitlines()]
        if sorted(ops) != sorted(want):
            place = f"scan {len(self.sizes)} by {self.binary}"
            raise RuntimeError(f"wrong answer: {len(ops)} changes in {place}, not {len(want)}")


class LongRun:
    name = "long-run"
    about = f"{SCANS:,} scans of one XML feed, 1% churn"

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return ()

    def run(self, options: Options) -> Iterator[str]:
        if not options.binaries:
            return
        recipe = Recipe("xml", products=max(1000, round(PRODUCTS * options.scale)))
        with options.scratch() as folder:
            feed = folder / "feed.xml"
            series = {tool: Series(binary, folder / tool, feed) for tool, binary in options.binaries.items()}
            feed.write_bytes(options.feeds.get(recipe).old.read_bytes())
            scan_all(feed, list(series.values()))
            figures = {}
            for tool, it in series.items():
                yield f"\n{tool}, {recipe.products:,} products:\n"
                yield from describe(it)
                wall, peak = summary(it.usages["state.db"][-TENTH:])
                figures[tool] = {f"wall of the last {TENTH}": wall, "peak": peak, "database": max(it.sizes)}
        yield from against_baseline(figures)


def scan_all(feed: Path, series: Sequence[Series]) -> None:
    """Each scan follows a change to 1% of the products: mostly updates, with some additions and removals."""
    head, body = feed.read_bytes().split(b"<products>\n")
    *products, tail = body.split(END)
    # The turns have their own generator, so that the changes do not depend on how many tools run.
    changes, order = random.Random(1), random.Random(1)
    turns = [(it, "state.db") for it in series]
    for it in series:
        it.folder.mkdir()
        it.scan("state.db")
    for number in range(SCANS):
        # The yardstick is a young database that is scanned in turn, so that drift hits both alike.
        if number == SCANS - 2 * TENTH:
            for it in series:
                it.scan("young.db")
                turns.append((it, "young.db"))
        places = changes.sample(range(len(products)), len(products) // 100)
        replaced = len(places) // 10
        for count, place in enumerate(places):
            tag = b"id" if count < replaced else b"quantity"
            start = products[place].index(b"<%s>" % tag) + len(tag) + 2
            end = products[place].index(b"<", start)
            products[place] = products[place][:start] + b"%d.%d" % (number, place) + products[place][end:]
        with feed.open("wb") as file:
            file.writelines((head, b"<products>\n", END.join([*products, tail])))
        want = ["added", "removed"] * replaced + ["updated"] * (len(places) - replaced)
        for it, database in order.sample(turns, len(turns)):
            it.rescan(database, want)
        for it in series:
            it.sizes.append(size(it.folder, "state.db"))
    for it in series:
        it.scan("fresh.db")


def describe(series: Series) -> Iterator[str]:
    usages, sizes, fresh = series.usages, series.sizes, size(series.folder, "fresh.db")
    yield "| Scans     | Wall ms | Peak MiB | Database MB |"
    yield "| --------- | ------: | -------: | ----------: |"
    for start in (0, TENTH, SCANS // 2, SCANS - TENTH):
        wall, peak = summary(usages["state.db"][start : start + TENTH])
        span, largest = f"{start + 1}-{start + TENTH}", max(sizes[start : start + TENTH]) / 1e6
        yield f"| {span:<9} | {wall * 1000:7.1f} | {peak:8.0f} | {largest:11.1f} |"
    # Compaction starts within the first tenth, so only the young database's second tenth counts.
    early, late = summary(usages["young.db"][-TENTH:]), summary(usages["state.db"][-TENTH:])
    yield ""
    yield (
        f"- Scans {TENTH + 1}-{2 * TENTH} of a young database, in turn with the last {TENTH}: "
        f"{early[0] * 1000:.1f} ms, {early[1]:.0f} MiB"
    )
    yield verdict(
        "level time and memory, within 25%", met=all(b <= 1.25 * a for a, b in zip(early, late, strict=True))
    )
    yield verdict(f"database under 3x a fresh one ({max(sizes) / fresh:.2f}x)", met=max(sizes) < 3 * fresh)


def summary(usages: Sequence[Usage]) -> tuple[float, float]:
    return statistics.median(usage.wall for usage in usages), max(usage.peak_mib for usage in usages)


def size(folder: Path, database: str) -> int:
    return sum(path.stat().st_size for path in folder.glob(f"{database}*") if path.is_file())

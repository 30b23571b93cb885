"""Many scans of one changing feed, to see that time, memory and the database stay level."""

import json
import random
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from .data import Recipe, generate
from .measure import Usage, measure
from .report import verdict

NAME = "long-run"
SCANS = 1000
PRODUCTS = 20_000
END = b"</product>\n"


def run(feedmill: Path, folder: Path, scale: float) -> Iterator[str]:
    """Each scan follows a change to 1% of the products: mostly updates, with some additions and removals."""
    recipe = Recipe("xml", products=max(1000, round(PRODUCTS * scale)))
    feeds = generate(recipe, folder)
    head, body = feeds.old.read_bytes().split(b"<products>\n")
    *products, tail = body.split(END)
    rng, tenth = random.Random(1), SCANS // 10
    usages: dict[str, list[Usage]] = {"state.db": []}
    sizes = []

    def scan(database: str) -> tuple[Usage, list[str]]:
        feeds.new.write_bytes(head + b"<products>\n" + END.join([*products, tail]))
        command = [str(feedmill), "scan", str(feeds.new), "--db", str(folder / database), "--output", "jsonl"]
        usage = measure(command, folder / "output", 0)
        return usage, [json.loads(line)["op"] for line in (folder / "output").read_bytes().splitlines()]

    scan("state.db")
    for number in range(SCANS):
        # The yardstick is a young database that is scanned in turn, so that drift hits both alike.
        if number == SCANS - 2 * tenth:
            scan("young.db")
            usages["young.db"] = []
        places = rng.sample(range(len(products)), len(products) // 100)
        replaced = len(places) // 10
        for count, place in enumerate(places):
            tag = b"id" if count < replaced else b"quantity"
            start = products[place].index(b"<%s>" % tag) + len(tag) + 2
            end = products[place].index(b"<", start)
            products[place] = products[place][:start] + b"%d.%d" % (number, place) + products[place][end:]
        want = ["added", "removed"] * replaced + ["updated"] * (len(places) - replaced)
        for database in rng.sample(list(usages), len(usages)):
            usage, ops = scan(database)
            if sorted(ops) != sorted(want):
                raise RuntimeError(f"wrong answer: {len(ops)} changes in scan {number}, not {len(want)}")
            usages[database].append(usage)
        sizes.append(size(folder, "state.db"))
    scan("fresh.db")
    fresh = size(folder, "fresh.db")

    yield f"\n{NAME}: {SCANS:,} scans of {recipe}\n"
    yield "| Scans     | Wall ms | Peak MiB | Database MB |"
    yield "| --------- | ------: | -------: | ----------: |"
    for start in (0, tenth, SCANS // 2, SCANS - tenth):
        wall, peak = summary(usages["state.db"][start : start + tenth])
        span, largest = f"{start + 1}-{start + tenth}", max(sizes[start : start + tenth]) / 1e6
        yield f"| {span:<9} | {wall * 1000:7.1f} | {peak:8.0f} | {largest:11.1f} |"
    # Compaction starts within the first tenth, so only the young database's second tenth counts.
    early, late = summary(usages["young.db"][-tenth:]), summary(usages["state.db"][-tenth:])
    yield ""
    yield (
        f"- Scans {tenth + 1}-{2 * tenth} of a young database, in turn with the last {tenth}: "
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

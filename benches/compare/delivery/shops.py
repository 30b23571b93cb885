"""Shops of given sizes, cut from one generated catalogue, each in two versions."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist

from ..data import Feeds

PRODUCT = re.compile(rb"<product>\n<id>([^<]*)</id>")
END = b"</products>"
UNDONE = {"added": "removed", "updated": "updated", "removed": "added"}

# A feed, an op and a key.
Change = tuple[str, str, str]


@dataclass(frozen=True)
class Shop:
    id: str
    products: int
    # The op and key of each change from the old version to the new.
    changes: list[tuple[str, str]]


def long_tail(shops: int, products: int) -> list[int]:
    """Log-normal sizes, smallest first: of 3,000 shops, the largest has 300 times the median's products."""
    weights = [math.exp(NormalDist(0, 1.6).inv_cdf((rank + 0.5) / shops)) for rank in range(shops)]
    total = sum(weights)
    return [max(1, round(weight * products / total)) for weight in weights]


def keys(feed: Path) -> list[str]:
    return [key.decode() for key in PRODUCT.findall(feed.read_bytes())]


def cut(feeds: Feeds, sizes: Sequence[int], folder: Path) -> list[Shop]:
    """Write each shop to old/ID.xml and new/ID.xml. Shops share products, but no state."""
    old, new = feeds.old.read_bytes(), feeds.new.read_bytes()
    old_starts = {match[1]: match.start() for match in PRODUCT.finditer(old)}
    # Products that both versions have are in the same order, so a shop can start and end at any of them.
    matches = (match for match in PRODUCT.finditer(new) if match[1] in old_starts)
    cuts = [(old_starts[match[1]], match.start()) for match in matches]
    updated, shops, first = set(feeds.truth["updated"]), [], 0
    for number, size in enumerate(sizes):
        size = min(size, len(cuts) - 1)
        first = first if first + size < len(cuts) else 0
        found = []
        for version, (name, data) in enumerate((("old", old), ("new", new))):
            body = data[cuts[first][version] : cuts[first + size][version]]
            found.append({key.decode() for key in PRODUCT.findall(body)})
            path = folder / name / f"shop-{number}.xml"
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(data[: data.index(b"<product>")] + body + data[data.rindex(END) :])
            # nginx makes its ETag from the size and the time.
            os.utime(path, (1e9 + version, 1e9 + version))
        before, after = found
        ops = {"added": after - before, "updated": before & updated, "removed": before - after}
        shops.append(Shop(f"shop-{number}", len(before), [(op, key) for op in ops for key in ops[op]]))
        first += size
    return shops


def serve(folder: Path, version: str) -> None:
    (folder / "shops").unlink(missing_ok=True)
    (folder / "shops").symlink_to(version)
    # Otherwise the tool that runs first would also pay for reading the files from the disk.
    for path in (folder / version).iterdir():
        path.read_bytes()


def expected(shops: Iterable[Shop], version: str) -> list[Change]:
    """What a scan finds when the shops have just switched to this version."""
    return [
        (shop.id, op if version == "new" else UNDONE[op], key) for shop in shops for op, key in shop.changes
    ]


def check(got: Iterable[Change], want: Iterable[Change]) -> None:
    counted, wanted = Counter(got), Counter(want)
    for fault, wrong in (("missing", wanted - counted), ("invented", counted - wanted)):
        if wrong:
            raise RuntimeError(f"wrong answer: {wrong.total()} changes {fault}, such as {next(iter(wrong))}")

"""Patching one feed in a small fleet and in a large one, to see that the fleet's size does not matter."""

import json
import statistics
import time
from collections.abc import Iterator, Sequence

from .node import Node
from .options import Options
from .report import verdict

SIZES = (100, 100_000)
PATCHES = 60
# What the medians of two equal fleets differ by.
NOISE = 1.1


class Patch:
    name = "patch"
    about = "`feeds set` on one of 100 feeds and on one of 100,000, in turn"

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return ()

    def run(self, options: Options) -> Iterator[str]:
        if "feedmill" not in options.binaries:
            return
        with options.scratch() as few, options.scratch() as many:
            nodes = [Node(options.binaries["feedmill"], folder) for folder in (few, many)]
            sizes = [max(1, round(size * options.scale)) for size in SIZES]
            for node, size in zip(nodes, sizes, strict=True):
                (node.folder / "feedmill.toml").write_text("database = 'state.db'\n")
                node.import_feeds([f"https://shop-{no}.example/feed.xml" for no in range(size)])
            times = [
                [patch(node, str(turn * 7919 % size), turn) for node, size in zip(nodes, sizes, strict=True)]
                for turn in range(PATCHES)
            ]
        small, large = (statistics.median(column) for column in zip(*times, strict=True))
        yield f"Among {sizes[0]:,} and {sizes[1]:,} feeds: {small * 1000:.1f} and {large * 1000:.1f} ms."
        yield verdict(f"no longer in the large fleet ({large / small:.2f}x)", met=large <= small * NOISE)


def patch(node: Node, feed: str, turn: int) -> float:
    every = f"{turn + 61}s"
    started = time.perf_counter()
    node.command("feeds", "set", feed, "--every", every, "--meta", f"turn={turn}")
    wall = time.perf_counter() - started
    own = json.loads(node.command("feeds", "show", feed))["own"]
    if own["meta"] != {"turn": str(turn)} or "url" not in own:
        raise RuntimeError(f"wrong answer: {own}")
    return wall

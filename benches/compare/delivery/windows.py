"""Scan windows over 3,000 shops, every one of which has a new body."""

import random
from collections.abc import Generator, Iterator, Sequence

from ..data import Recipe
from ..measure import Usage, median
from ..node import window
from ..report import verdict
from . import shops
from .bench import CATALOGUE, Bench, changes

PEERS = ("reqwest", "ruby-fork")
SHOPS = 3000
# The Ruby peer scans one shop in this many, evenly by size.
SAMPLE = 10


def long_tailed(bench: Bench) -> Iterator[str]:
    scale = bench.options.scale
    count = max(SAMPLE, round(SHOPS * scale))
    results = yield from compare(bench, shops.long_tail(count, count * 500))
    if not (ours := results.get("feedmill")):
        return
    for tool, least in (("baseline", 2), ("ruby-fork", 50)):
        if tool in results:
            times = results[tool].wall / ours.wall
            yield verdict(f"{least:g}x as fast as {tool} ({times:.2f}x)", met=times >= least, scale=scale)
    if "reqwest" in results:
        times = ours.wall / results["reqwest"].wall
        yield verdict(f"within 1.6x of the floor, reqwest ({times:.2f}x)", met=times <= 1.6, scale=scale)
    yield verdict("under 256 MiB", met=ours.peak_mib < 256, scale=scale)


def small(bench: Bench) -> Iterator[str]:
    scale = bench.options.scale
    results = yield from compare(bench, [140] * max(SAMPLE, round(SHOPS * scale)))
    if "feedmill" in results and "baseline" in results:
        share = results["feedmill"].cpu / max(results["baseline"].cpu, 0.01)
        yield verdict(f"half the baseline's CPU time ({share:.2f}x)", met=share <= 0.5, scale=scale)


def compare(bench: Bench, sizes: Sequence[int]) -> Generator[str, None, dict[str, Usage]]:
    """`sizes` has each shop's number of products, smallest first."""
    options = bench.options
    catalogue = options.feeds.get(Recipe("xml", max(1000, round(CATALOGUE * options.scale))))
    feeds = shops.cut(catalogue, sizes, bench.folder)
    sample = feeds[SAMPLE // 2 :: SAMPLE]
    for order in (feeds, sample):
        random.Random(1).shuffle(order)
    results = measure(bench, feeds, sample)
    ours = results.get("feedmill")
    yield "\n| Tool      | Wall s |  CPU s | Peak MiB | Wall ratio | CPU ratio |"
    yield "| --------- | -----: | -----: | -------: | ---------: | --------: |"
    for tool, it in results.items():
        ratios = f"{'':10} | {'':9}"
        if ours:
            ratios = f"{it.wall / ours.wall:9.2f}x | {it.cpu / max(ours.cpu, 0.01):8.2f}x"
        yield f"| {tool:9} | {it.wall:6.2f} | {it.cpu:6.2f} | {it.peak_mib:8.0f} | {ratios} |"
    products = sorted(shop.products for shop in feeds)
    spread = f"median {products[len(feeds) // 2]:,}, most {products[-1]:,}"
    yield f"\n- {len(feeds):,} shops, {sum(products):,} products: {spread}"
    changed = sum(bool(shop.changes) for shop in feeds)
    yield f"- {len(shops.expected(feeds, 'new')):,} changes, in {changed:,} shops"
    if "ruby-fork" in results:
        share = sum(shop.products for shop in sample) / sum(products)
        yield f"- Ruby scanned 1 shop in {SAMPLE} ({share:.1%} of the products), and is scaled by shops"
    return results


def measure(bench: Bench, feeds: Sequence[shops.Shop], sample: Sequence[shops.Shop]) -> dict[str, Usage]:
    options = bench.options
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
            if "reqwest" in samples:
                samples["reqwest"].append(bench.floor(feeds))
            if "ruby-fork" in samples:
                usage, got = bench.ruby(state, (shop.id for shop in sample))
                shops.check(got, shops.expected(sample, version))
                times = len(feeds) / len(sample)
                samples["ruby-fork"].append(Usage(usage.wall * times, usage.cpu * times, usage.peak_mib))
    return {tool: median(usages) for tool, usages in samples.items()}

"""The rows of the comparison."""

from dataclasses import dataclass
from typing import Literal

from .data import Recipe
from .tools import (
    DIFF,
    DUCKDB,
    EXPANDED_RESCAN,
    FIRST_SCAN,
    GROUPED_RESCAN,
    INFLATE,
    LXML,
    NOKOGIRI,
    OPENPYXL,
    QSV,
    QUICK_XML,
    RESCAN,
    RESCAN_IGNORING,
    SHAPED_FIRST_SCAN,
    SHAPED_RESCAN,
    UNGUARDED_RESCAN,
    WORKBOOK_FIRST_SCAN,
    WORKBOOK_RESCAN,
    Tool,
    as_baseline,
    as_plain,
    at_a_tenth,
)


@dataclass(frozen=True)
class Target:
    """How many times faster than the tool named `peer` Feedmill should be."""

    times: float
    peer: str
    clock: Literal["wall", "CPU"] = "wall"


@dataclass(frozen=True)
class Case:
    name: str
    recipe: Recipe
    feedmill: Tool
    peers: tuple[Tool, ...]
    targets: tuple[Target, ...] = ()
    max_mib: float = 64
    # The largest database, as a multiple of the feed's size.
    max_stored: float | None = None
    # Whether the first release cannot do this work, so that no baseline is run.
    is_new: bool = False

    def tools(self) -> tuple[Tool, ...]:
        baseline = () if self.is_new else (as_baseline(self.feedmill),)
        return (self.feedmill, *baseline, *self.peers)


def faster(times: float, peer: Tool) -> tuple[Target]:
    return (Target(times, peer.name),)


def within(times: float, peer: Tool) -> tuple[Target]:
    return faster(1 / times, peer)


def beats_baseline(times: float, clock: Literal["wall", "CPU"] = "wall") -> tuple[Target]:
    return (Target(times, "baseline", clock),)


XML = Recipe("xml")
TEN_TIMES = Recipe("xml", products=2_000_000)
LEGACY_CSV = Recipe("csv", legacy=True)
ALL_CHANGED = Recipe("csv", churn=1, shuffle=True)
# Four rows to a product.
SHOPIFY = Recipe("shopify", products=50_000)
USUAL_RESCAN = beats_baseline(2.5, "CPU") + beats_baseline(2)
PLAIN_RESCAN = as_plain(RESCAN)
PLAIN_FIRST_SCAN = as_plain(FIRST_SCAN)
SMALL_DIFF = at_a_tenth(DIFF)
SMALL_RESCAN = at_a_tenth(RESCAN)

CASES = (
    Case("diff-csv", Recipe("csv"), DIFF, (QSV, DUCKDB), faster(6, QSV)),
    Case("diff-csv-legacy", LEGACY_CSV, DIFF, (QSV,), faster(4, QSV)),
    Case("diff-csv-shuffled", Recipe("csv", shuffle=True), DIFF, (QSV, DUCKDB), faster(4, QSV)),
    Case("diff-csv-all-changed", ALL_CHANGED, DIFF, (QSV,), faster(2.5, QSV)),
    Case("diff-xml", XML, DIFF, (LXML, NOKOGIRI), faster(80, LXML)),
    Case("diff-json", Recipe("json"), DIFF, (DUCKDB,), faster(5, DUCKDB)),
    Case("diff-jsonl", Recipe("jsonl"), DIFF, (DUCKDB,), faster(5, DUCKDB)),
    Case("scan-xml", XML, RESCAN, (LXML, QUICK_XML), USUAL_RESCAN + faster(140, LXML), max_mib=32),
    Case("scan-csv", Recipe("csv"), RESCAN, (), USUAL_RESCAN, max_mib=32),
    Case("scan-json", Recipe("json"), RESCAN, (), USUAL_RESCAN, max_mib=32),
    Case("scan-xml-legacy", Recipe("xml", legacy=True), RESCAN, (), beats_baseline(3, "CPU")),
    Case("scan-csv-legacy", LEGACY_CSV, RESCAN, (), beats_baseline(3, "CPU")),
    Case("scan-shopify", SHOPIFY, GROUPED_RESCAN, (), beats_baseline(3, "CPU")),
    Case("scan-shopify-shaped", SHOPIFY, EXPANDED_RESCAN, (), beats_baseline(3, "CPU")),
    Case(
        "scan-stock",
        Recipe("stock", products=2_000_000),
        RESCAN,
        (),
        beats_baseline(2.5, "CPU"),
        max_mib=100,
        max_stored=2,
    ),
    Case("scan-stock-calm", Recipe("stock", products=2_000_000, churn=0.00001), RESCAN, ()),
    Case("scan-xml-gzip", Recipe("xml", gzip=True), RESCAN, (INFLATE,), within(1.2, INFLATE)),
    Case("scan-csv-fifth-changed", Recipe("csv", churn=0.2), RESCAN, (), beats_baseline(1.5)),
    Case("scan-csv-all-changed", ALL_CHANGED, RESCAN, (), beats_baseline(1)),
    Case("scan-xml-shuffled", Recipe("xml", shuffle=True), RESCAN, (), beats_baseline(1)),
    Case(
        "scan-xml-ignored", Recipe("xml", stamp=True), RESCAN_IGNORING, (QUICK_XML,), within(1.3, QUICK_XML)
    ),
    Case("scan-xml-first", XML, FIRST_SCAN, (LXML,), beats_baseline(1.5) + faster(10, LXML)),
    Case("scan-shaped", XML, SHAPED_RESCAN, (PLAIN_RESCAN,), within(1.1, PLAIN_RESCAN), is_new=True),
    # Detecting the mapping should add at most 2 ms, which only a small shop shows.
    Case(
        "scan-shaped-small", Recipe("xml", products=140), SHAPED_FIRST_SCAN, (PLAIN_FIRST_SCAN,), is_new=True
    ),
    Case(
        "scan-shaped-first",
        XML,
        SHAPED_FIRST_SCAN,
        (PLAIN_FIRST_SCAN,),
        within(1.5, PLAIN_FIRST_SCAN),
        is_new=True,
    ),
    Case(
        "scan-guarded", XML, SHAPED_RESCAN, (UNGUARDED_RESCAN,), within(1.05, UNGUARDED_RESCAN), is_new=True
    ),
    Case(
        "scan-guarded-all-changed",
        Recipe("xml", churn=1),
        SHAPED_RESCAN,
        (UNGUARDED_RESCAN,),
        within(1.25, UNGUARDED_RESCAN),
        max_mib=128,
        is_new=True,
    ),
    Case(
        "scan-xlsx",
        Recipe("xlsx"),
        WORKBOOK_RESCAN,
        (OPENPYXL,),
        faster(10, OPENPYXL),
        max_mib=256,
        is_new=True,
    ),
    Case("scan-xlsx-first", Recipe("xlsx"), WORKBOOK_FIRST_SCAN, (OPENPYXL,), max_mib=256, is_new=True),
    Case("diff-xml-10x", TEN_TIMES, DIFF, (SMALL_DIFF,), within(11, SMALL_DIFF), max_mib=160),
    Case("scan-xml-10x", TEN_TIMES, RESCAN, (SMALL_RESCAN,), within(11, SMALL_RESCAN), max_mib=160),
)

"""The rows of the comparison."""

from dataclasses import dataclass

from .data import Recipe
from .tools import (
    DIFF,
    DUCKDB,
    FIRST_SCAN,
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
class Case:
    name: str
    recipe: Recipe
    feedmill: Tool
    peers: tuple[Tool, ...]
    # How many times faster than the first peer Feedmill should be, by wall time.
    speedup: float | None = None
    max_mib: float = 64
    # Whether the first release cannot do this work, so that no baseline is run.
    is_new: bool = False

    def tools(self) -> tuple[Tool, ...]:
        baseline = () if self.is_new else (as_baseline(self.feedmill),)
        return (self.feedmill, *baseline, *self.peers)


TEN_TIMES = Recipe("xml", products=2_000_000)

CASES = (
    Case("diff-csv", Recipe("csv"), DIFF, (QSV, DUCKDB), speedup=4),
    Case("diff-csv-shuffled", Recipe("csv", shuffle=True), DIFF, (QSV, DUCKDB), speedup=4),
    Case("diff-csv-all-changed", Recipe("csv", churn=1, shuffle=True), DIFF, (QSV,), speedup=2.5),
    Case("diff-xml", Recipe("xml"), DIFF, (LXML, NOKOGIRI), speedup=60),
    Case("diff-json", Recipe("json"), DIFF, (DUCKDB,), speedup=5),
    Case("diff-jsonl", Recipe("jsonl"), DIFF, (DUCKDB,), speedup=5),
    Case("scan-xml", Recipe("xml"), RESCAN, (LXML, QUICK_XML), speedup=70, max_mib=40),
    Case("scan-xml-gzip", Recipe("xml", gzip=True), RESCAN, (INFLATE,), speedup=1 / 1.3),
    Case("scan-xml-ignored", Recipe("xml", stamp=True), RESCAN_IGNORING, (QUICK_XML,), speedup=1 / 1.3),
    Case("scan-xml-first", Recipe("xml"), FIRST_SCAN, (LXML,), speedup=10),
    Case("scan-shaped", Recipe("xml"), SHAPED_RESCAN, (as_plain(RESCAN),), speedup=1 / 1.1, is_new=True),
    # Detecting the mapping should add at most 2 ms, which only a small shop shows.
    Case(
        "scan-shaped-small",
        Recipe("xml", products=140),
        SHAPED_FIRST_SCAN,
        (as_plain(FIRST_SCAN),),
        is_new=True,
    ),
    Case(
        "scan-shaped-first",
        Recipe("xml"),
        SHAPED_FIRST_SCAN,
        (as_plain(FIRST_SCAN),),
        speedup=1 / 1.5,
        is_new=True,
    ),
    Case("scan-guarded", Recipe("xml"), SHAPED_RESCAN, (UNGUARDED_RESCAN,), speedup=1 / 1.05, is_new=True),
    Case(
        "scan-guarded-all-changed",
        Recipe("xml", churn=1),
        SHAPED_RESCAN,
        (UNGUARDED_RESCAN,),
        speedup=1 / 1.25,
        max_mib=128,
        is_new=True,
    ),
    Case("scan-xlsx", Recipe("xlsx"), WORKBOOK_RESCAN, (OPENPYXL,), speedup=10, max_mib=256, is_new=True),
    Case("scan-xlsx-first", Recipe("xlsx"), WORKBOOK_FIRST_SCAN, (OPENPYXL,), max_mib=256, is_new=True),
    Case("diff-xml-10x", TEN_TIMES, DIFF, (at_a_tenth(DIFF),), speedup=1 / 11, max_mib=160),
    Case("scan-xml-10x", TEN_TIMES, RESCAN, (at_a_tenth(RESCAN),), speedup=1 / 11, max_mib=160),
)

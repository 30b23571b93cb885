"""The rows of the comparison."""

from dataclasses import dataclass

from .data import Recipe
from .tools import DIFF, DUCKDB, LXML, NOKOGIRI, QSV, RESCAN, Tool


@dataclass(frozen=True)
class Case:
    name: str
    recipe: Recipe
    feedmill: Tool
    peers: tuple[Tool, ...]
    # How many times faster than the first peer Feedmill should be, by wall time.
    speedup: float | None = None
    max_mib: float = 100

    def tools(self) -> tuple[Tool, ...]:
        return (self.feedmill, *self.peers)


CASES = (
    Case("diff-csv", Recipe("csv"), DIFF, (QSV, DUCKDB), speedup=1.5),
    Case("diff-csv-shuffled", Recipe("csv", shuffle=True), DIFF, (QSV, DUCKDB), speedup=1.5),
    Case("diff-csv-all-changed", Recipe("csv", churn=1, shuffle=True), DIFF, (QSV,)),
    Case("diff-xml", Recipe("xml"), DIFF, (LXML, NOKOGIRI), speedup=20),
    Case("scan-xml", Recipe("xml"), RESCAN, (LXML,)),
)

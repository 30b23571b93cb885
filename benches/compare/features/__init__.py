"""Every feature through every interface, on both databases and at three sizes, ranked beside its floor."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ..options import Options
from ..servers import NEEDS
from . import fleet, reading, records
from .bench import DATABASES, Bench, bench
from .ranking import Ranking


@dataclass(frozen=True)
class Features:
    name: str
    about: str
    # The small size, the usual one, and ten times that.
    sizes: tuple[int, int, int]
    time_all: Callable[[Bench, int], None]

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return (*NEEDS, "postgres")

    def run(self, options: Options) -> Iterator[str]:
        if "feedmill" not in options.binaries:
            return
        small, *larger = self.sizes
        sizes = [small, *(max(small, round(size * options.scale)) for size in larger)]
        ranking = Ranking()
        for size in sizes:
            with options.scratch() as shared:
                for database in DATABASES:
                    with bench(options, database, shared, ranking.column(database)) as it:
                        self.time_all(it, size)
        yield from ranking.lines()


CASES = (
    Features("all-shapes", "reading feeds of each shape", (200, 200_000, 2_000_000), reading.time_all),
    Features(
        "all-records", "all that touches one feed's records", (200, 200_000, 2_000_000), records.time_all
    ),
    Features("all-fleet", "all that touches the list of feeds", (20, 5_000, 50_000), fleet.time_all),
)

"""The times of each operation at each size, as a table with the furthest from its floor first."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..report import verdict

MOST_DISTANCE = 3
MOST_GROWTH = 15
# Nobody waits for less, and the machine's noise decides the ratios.
UNNOTICED_SECONDS = 0.05


@dataclass(frozen=True)
class Timing:
    seconds: float
    floor: float

    @property
    def distance(self) -> float:
        return self.seconds / self.floor


# Takes the operation, the interface and their timing.
Note = Callable[[str, str, Timing], None]


class Ranking:
    def __init__(self) -> None:
        self.rows: dict[tuple[str, str, str], list[Timing]] = defaultdict(list)

    def column(self, database: str) -> Note:
        """Where one size's timings go. The sizes must come smallest first."""
        return lambda operation, interface, timing: self.rows[operation, interface, database].append(timing)

    def lines(self) -> Iterator[str]:
        yield "\nMilliseconds, and in brackets the times of the floor.\n"
        yield "| Operation | Through | Database | Small | Usual | Ten times | Growth |"
        yield "| --- | --- | --- | ---: | ---: | ---: | ---: |"
        for names, timings in sorted(self.rows.items(), key=lambda row: -distance(row[1])):
            cells = [f"{it.seconds * 1000:,.0f} ({it.distance:.1f}x)" for it in timings]
            yield f"| {' | '.join([*names, *cells])} | {growth(timings):.1f}x |"
        far = sum(distance(timings) > MOST_DISTANCE for timings in self.rows.values())
        steep = sum(growth(timings) > MOST_GROWTH for timings in self.rows.values())
        count = len(self.rows)
        yield verdict(f"within {MOST_DISTANCE}x of the floor ({far} of {count} are not)", met=not far)
        yield verdict(f"at most {MOST_GROWTH}x for ten times the size ({steep} take more)", met=not steep)


def distance(timings: list[Timing]) -> float:
    return max((it.distance for it in timings if it.seconds > UNNOTICED_SECONDS), default=0)


def growth(timings: list[Timing]) -> float:
    *_, usual, largest = timings
    return largest.seconds / max(usual.seconds, min(largest.seconds, UNNOTICED_SECONDS / 10))

"""Large CSV files with one column that changes in place, so that a new version costs only its changes."""

import csv
import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from random import Random

from .client import Message

CHURN = 0.01
PRICE = "price_with_vat"

# For each changed key, the old value and the new one.
Edits = dict[str, tuple[str, str]]
# Gives another value of the same width.
Vary = Callable[[str, Random], str]


class Echo:
    """Makes `writerow` return its line."""

    def write(self, line: str) -> str:
        return line


class ChangingFile:
    def __init__(self, path: Path, rows: Iterable[Sequence[str]], column: str, vary: Vary) -> None:
        """The first row has the names, and the first column has the keys."""
        self.path, self.vary, self.random = path, vary, Random(1)
        self.keys: list[str] = []
        self.values: list[str] = []
        self.offsets = array("q")
        writer, rows = csv.writer(Echo(), lineterminator="\n"), iter(rows)
        names = next(rows)
        place = names.index(column)
        with path.open("wb") as file:
            offset = file.write(writer.writerow(names).encode())
            for row in rows:
                self.keys.append(row[0])
                self.values.append(row[place])
                # The line's end stands in for the comma before the value.
                self.offsets.append(offset + len(writer.writerow(row[:place]).encode()))
                offset += file.write(writer.writerow(row).encode())
        self.last_row = dict(zip(names, row, strict=True))

    def change(self, share: float = CHURN) -> Edits:
        edits = {}
        with self.path.open("r+b", buffering=0) as file:
            for no in self.random.sample(range(len(self.keys)), max(1, round(len(self.keys) * share))):
                old, self.values[no] = self.values[no], self.vary(self.values[no], self.random)
                os.pwrite(file.fileno(), self.values[no].encode(), self.offsets[no])
                edits[self.keys[no]] = old, self.values[no]
            # Writing the file back to disk must not be charged to the next scan.
            os.fsync(file.fileno())
        return edits


def read_rows(path: Path) -> Iterator[list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        yield from csv.reader(file)


def other_price(price: str, random: Random) -> str:
    """Up to a tenth away, which trips no guard."""
    cents = int(price.replace(".", ""))
    while True:
        moved = cents + random.choice((-1, 1)) * random.randint(1, max(1, cents // 10))
        other = f"{moved // 100}.{moved % 100:02}"
        if moved and len(other) == len(price):
            return other


def other_code(code: str, random: Random) -> str:
    return code[:-1] + random.choice("0123456789".replace(code[-1], ""))


def shaped(field: str, value: str) -> str:
    """The value as a product has it."""
    return f"{Decimal(value).normalize():f}" if field == "price" else value


def check_updates(changes: Iterable[Message], field: str, edits: Edits) -> None:
    """The changes must be these edits, each once, and nothing else."""
    awaited = dict(edits)
    for change in changes:
        if change["key"] not in awaited:
            raise RuntimeError(f"wrong answer: no edit explains {change}")
        old, new = (shaped(field, value) for value in awaited.pop(change["key"]))
        if change.get("previous") != {field: old} or change["record"].get(field) != new:
            raise RuntimeError(f"wrong answer: {field} went from {old} to {new}, but the change is {change}")
    if awaited:
        raise RuntimeError(f"wrong answer: {len(awaited)} of {len(edits)} edits brought no change")

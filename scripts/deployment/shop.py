"""A feed whose prices all change with each edition, and what the app must have been told of it."""

import json
import os
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from .checks import expect, run, wait_until

RECORDS = 2000
# This makes the body too large for memory, so that each scan needs a writable spool.
PADDING = "x" * 8000
READ_STREAM = ("redis-cli", "--raw", "XRANGE", "feedmill:events", "-", "+")


@dataclass
class Shop:
    """The feed's id is the file's stem. `enter` prefixes a command that must run beside Redis."""

    file: Path
    enter: tuple[str, ...] = ()
    edition: int = 0

    def publish(self) -> None:
        self.edition += 1
        draft = self.file.with_suffix(".part")
        rows = (f"{key},{self.edition},{PADDING}\n" for key in range(RECORDS))
        draft.write_text("id,price,padding\n" + "".join(rows))
        # Validators have whole seconds, so editions are dated a minute apart.
        date = time.time() - 3600 + 60 * self.edition
        os.utime(draft, (date, date))
        draft.replace(self.file)

    def told(self) -> list[tuple[str, str, str]]:
        lines = run(*self.enter, *READ_STREAM).splitlines()
        messages = (json.loads(line) for line in lines if line.startswith("{"))
        return [
            (change["op"], change["key"], change["record"]["price"])
            for message in messages
            if message["type"] == "changes" and message["feed"] == self.file.stem
            for change in message["changes"]
        ]

    def expect_delivered(self, when: str) -> None:
        prices = [str(edition) for edition in range(1, self.edition + 1)]
        wanted = Counter(
            ("added" if price == "1" else "updated", str(key), price)
            for price in prices
            for key in range(RECORDS)
        )
        wait_until(f"{when}, the changes reach Redis", lambda: len(self.told()) >= len(wanted))
        told = self.told()
        found = Counter(told)
        is_ordered = told == sorted(told, key=lambda change: int(change[2]))
        expect(
            f"{when}, none is lost, repeated or out of order",
            {"lost": (wanted - found).total(), "extra": (found - wanted).total(), "ordered": is_ordered},
            {"lost": 0, "extra": 0, "ordered": True},
        )

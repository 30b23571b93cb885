"""First scans, rescans and `diff` of large files, on the command line."""

import subprocess
from dataclasses import replace
from pathlib import Path

from . import feeds
from .feeds import Feed

SHAPE = ("--shape", "product")
# Each layout with its number of records and its flags. Several megabytes make a scan use all of its threads.
WORK = (
    (feeds.GOOGLE, 14_000, ()),
    (replace(feeds.GOOGLE, file="google.xml.gz"), 5_000, SHAPE),
    (feeds.OFFERS, 5_000, ("--ignore", "url")),
    (feeds.LEGACY_OFFERS, 10_000, ()),
    (feeds.PODCAST, 1_500, ()),
    (feeds.WIDE, 20_000, ()),
    (replace(feeds.WIDE, file="wide.csv.gz"), 5_000, SHAPE),
    (feeds.EXCEL, 14_000, ()),
    (feeds.SHORT, 60_000, ()),
    (feeds.VARIANTS, 18_000, ()),
    (feeds.VARIANTS, 2_500, (*SHAPE, "--expand", "rows")),
    (feeds.JSON, 9_000, ()),
    (feeds.JSON_LINES, 5_000, ()),
)
# The share of the records that each version changes. As in use, most rescans find little.
CHANGES = (0.002, 0.03, 0.3, 0.008)


def train(binary: Path, folder: Path) -> None:
    for number, (layout, size, flags) in enumerate(WORK):
        feed = Feed(layout, size, seed=700 + number)
        old, new = folder / f"old-{layout.file}", folder / f"new-{layout.file}"
        scan: list[str | Path] = [
            binary,
            "scan",
            new,
            "--id",
            f"feed-{number}",
            "--db",
            folder / "files.db",
            *flags,
        ]
        new.write_bytes(feed.body())
        run(scan, status=0)
        for version, share in enumerate(CHANGES, start=1):
            feed.change(share)
            if version == len(CHANGES) and number % 2:
                feed.shuffle()
            new.replace(old)
            new.write_bytes(feed.body())
            run(scan, status=0)
            run([binary, "diff", old, new, *flags], status=1)
        old.unlink()
        new.unlink()


def run(command: list[str | Path], status: int) -> None:
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False)
    if done.returncode != status:
        words = " ".join(map(str, command))
        raise RuntimeError(f"`{words}` exited with {done.returncode}:\n{done.stderr[-2000:]}")

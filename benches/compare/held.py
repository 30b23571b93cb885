"""The memory of holding, listing and approving a scan in which every price of a large feed is wrong."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from .measure import measure
from .node import Node
from .options import Options
from .report import verdict

RECORDS = 2_000_000
# The smallest budget that docs/scaling.md allows for this many records.
BYTES_PER_RECORD = 256


class HeldScan:
    name = "held-scan"
    about = "a scan whose every change is held, then listed and approved, beside the memory budget"

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return ()

    def run(self, options: Options) -> Iterator[str]:
        records = int(RECORDS * options.scale)
        budget_mib = max(32, records * BYTES_PER_RECORD >> 20)
        with options.scratch() as folder:
            node, feed, output = (
                Node(options.binaries["feedmill"], folder),
                folder / "shop.csv",
                folder / "out",
            )
            config = f"database = '{folder}/state.db'\n[scan]\nmemory = '{budget_mib}MiB'\n"
            (folder / "feedmill.toml").write_text(config)
            write_feed(feed, records, "19.90", "Lamp")
            node.quietly("scan", str(feed), "--id", "shop", "--baseline")
            peaks = []
            for step, command, title in [
                ("held", "scan", "Lamp"),
                ("held again", "scan", "Light"),
                ("listed", "held", None),
                ("approved", "approve", None),
            ]:
                if title:
                    write_feed(feed, records, "1990", title)
                usage = measure(node.arguments(command, "shop"), output, 3)
                check(output, 0 if title else records)
                peaks.append(usage.peak_mib)
                yield f"{records:,} changes {step}: {usage.wall:.1f} s, {usage.peak_mib:.0f} MiB"
            yield verdict(f"within the budget of {budget_mib} MiB", met=max(peaks) <= budget_mib)


def write_feed(path: Path, records: int, price: str, title: str) -> None:
    with path.open("w") as file:
        file.write("id,title,price\n")
        file.writelines(f"P{key},{title} {key},{price}\n" for key in range(records))


def check(output: Path, expected: int) -> None:
    with output.open() as lines:
        previous = [json.loads(line)["previous"]["price"] for line in lines]
    if len(previous) != expected or set(previous) - {"19.90"}:
        raise RuntimeError(f"{len(previous)} changes were printed, and not the {expected} that were expected")

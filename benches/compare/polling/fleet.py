"""One daemon on SQLite, in real time: with no feeds, and with a fleet of them."""

import sqlite3
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ..options import Options
from ..report import against_baseline, verdict
from ..servers import NEEDS, nginx
from .daemon import CHECKPOINT_SECONDS, scanned_once
from .load import HOST_LIMITS, Load, count_polls, read_polls, slow_nginx
from .punctuality import LOG_SECONDS, ON_TIME_SECONDS, TARGET_SHARE, Schedule, describe, share_within

IDLE_SECONDS = 20
IDLE_MAX_MIB = 22
WARM_UP_SECONDS = 5
# These grow with what has happened to a feed, and have limits of their own.
LOG_TABLES = ("audit", "history")
LIVE_PAGES = """
SELECT tbl_name, SUM(pgsize) FROM dbstat('main', 1) JOIN sqlite_master USING (name) GROUP BY 1 ORDER BY 2 DESC
"""


class Idle:
    name = "fleet-idle"
    about = "a daemon with no feeds"

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return NEEDS

    def run(self, options: Options) -> Iterator[str]:
        figures = {}
        for tool, binary in options.binaries.items():
            with (
                options.scratch() as folder,
                nginx(folder) as server,
                scanned_once(binary, folder, server, []) as feedmill,
                feedmill.daemon() as daemon,
            ):
                cpu = daemon.cpu()
                time.sleep(IDLE_SECONDS)
                share = (daemon.cpu() - cpu) / IDLE_SECONDS
                peak = daemon.peak_mib()
            figures[tool] = {"peak": peak}
            yield f"\n{tool}:\n"
            yield f"- Peak {peak:.1f} MiB, {share:.1%} of a core"
            yield verdict(f"under {IDLE_MAX_MIB} MiB", met=peak < IDLE_MAX_MIB)
        yield from against_baseline(figures)


@dataclass(frozen=True)
class Fleet:
    """It is measured for as many checkpoint periods as there are runs."""

    name: str
    about: str
    load: Load
    max_mib: float
    max_kib_per_feed: float | None = None
    # How many times the baseline's polls per CPU-second Feedmill's should be.
    times_baseline: float | None = None
    one_core: bool = False

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return NEEDS

    def run(self, options: Options) -> Iterator[str]:
        figures = {}
        for tool, binary in options.binaries.items():
            yield f"\n{tool}:\n"
            figures[tool] = yield from self.measure(binary, options)
        yield from against_baseline(figures)
        if self.times_baseline and len(figures) == 2:
            times = figures["baseline"]["CPU for a poll"] / figures["feedmill"]["CPU for a poll"]
            target = f"{self.times_baseline:g}x the baseline's polls per CPU s ({times:.2f}x)"
            yield verdict(target, met=times >= self.times_baseline, scale=options.scale)

    def measure(self, binary: Path, options: Options) -> Generator[str, None, dict[str, float]]:
        load = self.load.scaled(options.scale)
        began = time.time()
        with (
            options.scratch() as folder,
            slow_nginx(folder) as server,
            scanned_once(binary, folder, server, load.urls(server), HOST_LIMITS) as feedmill,
        ):
            yield f"- {load.feeds:,} feeds, every {load.every} s, set up in {time.time() - began:.0f} s"
            with feedmill.daemon(one_core=self.one_core) as daemon:
                began = time.time()
                feedmill.schedule(f"{load.every}s")
                yield f"- Imported again beside the daemon in {time.time() - began:.1f} s"
                schedule = Schedule(feedmill.due_times(), load.every)
                time.sleep(WARM_UP_SECONDS)
                start = time.time()
                cpu = daemon.cpu()
                feedmill.wait_for_checkpoint(CHECKPOINT_SECONDS * options.runs, hashes=1)
                end = time.time()
                cpu = max(daemon.cpu() - cpu, 0.01)
                time.sleep(ON_TIME_SECONDS + LOG_SECONDS)
                peak = daemon.peak_mib()
            polls = read_polls(server)
            # The daemon has stopped, so its last checkpoint is in Redis.
            outcomes = feedmill.outcomes()
            if any(outcomes[feed] != "not_modified" for feed, starts in polls.items() if starts[0] < end):
                raise RuntimeError("wrong answer: Redis has not heard of every poll")
            tables = {name: size / 1024 / load.feeds for name, size in live_bytes(folder / "state.db")}
        count = count_polls(polls, start, end)
        starts = schedule.starts(polls, start, end)
        on_time = share_within(starts, ON_TIME_SECONDS)
        kib = sum(size for name, size in tables.items() if not name.startswith(LOG_TABLES))
        sizes = ", ".join(f"{name} {size:.2f}" for name, size in tables.items() if size >= 0.01)
        yield f"- {count:,} polls in {end - start:.0f} s, {count / cpu:,.0f} per CPU s"
        yield f"- Peak {peak:.1f} MiB, {cpu / (end - start):.1%} of a core"
        yield f"- {describe(starts)}"
        yield f"- KiB for each feed, with indexes: {sizes}"
        target = f"{TARGET_SHARE:.0%} within {ON_TIME_SECONDS} s of due ({on_time:.2%})"
        yield verdict(target, met=on_time >= TARGET_SHARE, scale=options.scale)
        yield verdict(f"under {self.max_mib:g} MiB", met=peak < self.max_mib, scale=options.scale)
        if most := self.max_kib_per_feed:
            target = f"{most:g} KiB a feed, apart from the audit log and history ({kib:.2f})"
            yield verdict(target, met=kib <= most, scale=options.scale)
        return {"peak": peak, "CPU for a poll": cpu / count, "state": kib}


def live_bytes(database: Path) -> list[tuple[str, int]]:
    """The size of the pages that each table and its indexes use, largest first."""
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(LIVE_PAGES).fetchall()

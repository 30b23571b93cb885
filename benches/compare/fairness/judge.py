"""Holds what the worker received against what nginx served, and against the targets."""

import itertools
import re
import statistics
from collections.abc import Generator, Sequence
from dataclasses import dataclass

from ..report import verdict
from .load import EVERY_SECONDS, Load
from .worker import Worker

BUDGET_MIB = 512
TARGET_SECONDS = 5
# A feed that moves to its offset within the interval can be due this long after its last scan started.
LONGEST_INTERVAL = 1.5 * EVERY_SECONDS
ADDED_KEY = re.compile(rb'"op":"added","key":"(\d+)"')


@dataclass(frozen=True)
class Run:
    load: Load
    worker: Worker
    # The stamps that each healthy feed had been served with at the end.
    served: dict[str, list[str]]
    # When the other feeds were put, and when the worker stopped.
    began: float
    ended: float
    peak_mib: float


def judge(run: Run) -> Generator[str, None, dict[str, float | None]]:
    """Yield the report, and return the figures to compare with another Feedmill's."""
    check_healthy(run)
    records = check_big(run)
    load, worker, lasted = run.load, run.worker, run.ended - run.began
    late = yield from lateness(run)
    delay = yield from delays(run)
    large, big = (at and at - run.began for at in (worker.large_done_at, worker.big_done_at))
    for what, done, count, seconds in (
        ("large bodies scanned", len(load.large) - len(worker.large_pending), len(load.large), large),
        ("records of the big feed delivered", records, load.big_records, big),
    ):
        time = f"in {seconds:.1f} s" if seconds else f"when the run was cut off after {lasted:.0f} s"
        yield f"- {done:,} of {count:,} {what} {time}"
    if worker.failures:
        first = worker.failures[0]
        yield f"- {len(worker.failures)} scans failed, such as {first['feed']} with {first['code']}"
    # A feed that failed or sent nothing has no delay to measure, which must not pass for a short one.
    unheard = {feed for feed in load.healthy if worker.arrivals[feed][-1].at <= run.began}
    unheard |= {failure["feed"] for failure in worker.failures} & set(load.healthy)
    yield verdict(
        f"every healthy scan starts within {TARGET_SECONDS} s of due ({late:.1f} s)",
        met=late <= TARGET_SECONDS,
    )
    yield verdict(
        f"every healthy change arrives within {TARGET_SECONDS} s of its scan"
        + (f" ({len(unheard)} feeds failed or sent none)" if unheard else f" ({delay:.1f} s)"),
        met=not unheard and delay <= TARGET_SECONDS,
    )
    yield verdict("the large bodies and the big feed are done", met=bool(large and big))
    yield verdict(f"within {BUDGET_MIB} MiB ({run.peak_mib:.0f} MiB)", met=run.peak_mib <= BUDGET_MIB)
    return {
        "latest start": late,
        "longest delay": None if unheard else delay,
        "large": large,
        "big": big,
        "peak": run.peak_mib,
    }


def check_healthy(run: Run) -> None:
    """Each stamp must arrive once and in order. The last may still be on their way, which `delays` counts."""
    for feed in run.load.healthy:
        got = [arrival.stamp for arrival in run.worker.arrivals[feed]]
        if got != run.served[feed][: len(got)]:
            raise RuntimeError(f"wrong answer: {feed} delivered {got}, but was served {run.served[feed]}")


def check_big(run: Run) -> int:
    """Count the big feed's records. None may repeat, and none may be missing once its scan has finished."""
    seen = bytearray(run.load.big_records)
    for message in run.worker.big_messages:
        for key in map(int, ADDED_KEY.findall(message)):
            if key >= len(seen) or seen[key]:
                raise RuntimeError(f"wrong answer: the big feed's record {key} is invented or repeated")
            seen[key] = 1
    if run.worker.big_done_at and 0 in seen:
        raise RuntimeError(f"wrong answer: {seen.count(0)} of the big feed's records are missing")
    return seen.count(1)


def lateness(run: Run) -> Generator[str, None, float]:
    """A scan that never starts reports no `late_ms`, so the silences in nginx's log count as well."""
    reported = [late for at, late in run.worker.starts if at > run.began]
    silences = []
    for feed in run.load.healthy:
        times = [*map(float, run.served[feed]), run.ended]
        silences.append(max(end - start for start, end in itertools.pairwise(times) if end > run.began))
    stalled = sum(silence > LONGEST_INTERVAL + TARGET_SECONDS for silence in silences)
    due = len(silences) * (run.ended - run.began) / EVERY_SECONDS
    yield f"- {len(reported):,} healthy scans of about {due:,.0f} due{spread('late by', reported)}"
    yield f"- {stalled} of {len(silences)} healthy feeds stalled; longest silence {max(silences):.1f} s"
    return max(0, *reported, max(silences) - LONGEST_INTERVAL)


def delays(run: Run) -> Generator[str, None, float]:
    """A change that has not arrived counts with the time that it has waited so far."""
    arrived, waiting = [], []
    for feed in run.load.healthy:
        arrivals = run.worker.arrivals[feed]
        arrived += [it.at - float(it.stamp) for it in arrivals if it.at > run.began]
        waiting += [run.ended - float(stamp) for stamp in run.served[feed][len(arrivals) :]]
    overdue = [seconds for seconds in waiting if seconds > TARGET_SECONDS]
    yield f"- {len(arrived):,} healthy changes arrived{spread('after', arrived)}; {len(overdue)} overdue"
    return max(arrived + overdue, default=0)


def spread(label: str, seconds: Sequence[float]) -> str:
    if not seconds:
        return ""
    middle, high = statistics.median_low(seconds), sorted(seconds)[len(seconds) * 99 // 100]
    return f", {label} s: median {middle:.2f}, 99% {high:.2f}, most {max(seconds):.2f}"

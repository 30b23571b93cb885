"""How late polls start, judged from outside: by nginx's log, against the due times that `status` gave."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from .load import Polls

ON_TIME_SECONDS = 5
# How long after its start a poll is surely in nginx's log.
LOG_SECONDS = 1
TARGET_SHARE = 0.99


@dataclass(frozen=True)
class Start:
    due: float
    # In seconds. It is infinite for a poll that never came.
    late: float


@dataclass(frozen=True)
class Schedule:
    # One due time of each feed. Its others are whole intervals away.
    due_times: Sequence[float]
    every: int

    def starts(self, polls: Polls, start: float, end: float) -> list[Start]:
        """Match each time in this span at which a feed was due with the poll that served it."""
        starts = []
        for feed, known in enumerate(self.due_times):
            due = known + math.ceil((start - known) / self.every) * self.every
            while due < end:
                # After a poll that is up to half an interval early, Feedmill skips the due one.
                served = (at for at in polls.get(feed, ()) if at >= due - self.every / 2)
                starts.append(Start(due, max(0, next(served, math.inf) - due)))
                due += self.every
        if not starts:
            raise RuntimeError("no feed was due: raise --scale")
        return starts


def share_within(starts: Sequence[Start], seconds: float) -> float:
    return sum(start.late <= seconds for start in starts) / len(starts)


def describe(starts: Sequence[Start]) -> str:
    late = sorted(start.late for start in starts)
    figures = f"median {late[len(late) // 2]:.1f}, 99% {late[len(late) * 99 // 100]:.1f}, most {late[-1]:.1f}"
    return f"{len(late):,} due, late by s: {figures}; {late.count(math.inf):,} not started"

"""The feeds of a fleet, the nginx that serves them, and the polls that it has seen."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ..servers import DOMAIN, Nginx, nginx

HOSTS = 10_000
BIG_HOSTS = 20
HOST_LIMITS = "".join(f"[fetch.hosts.'big-{no}.{DOMAIN}']\nper_host = 24\n" for no in range(BIG_HOSTS))
SHORTEST_INTERVAL = 60

LOG = """
log_format polls '$msec $request_time $status $request_uri';
access_log polls.log polls buffer=64k flush=50ms if=$http_if_none_match;
"""
# The first downloads only set the case up, so they are not delayed.
SLOW = """
location /slow/ {
    if ($http_if_none_match = '') { rewrite ^ /feed.xml last; }
    echo_sleep 0.2; echo_exec /feed.xml;
}
"""
# nginx's status for a client that has gone away, as a node that is killed or stopped has.
ABANDONED = "499"

# For each feed, the Unix times at which its answered polls started, earliest first.
Polls = dict[int, list[float]]


@dataclass(frozen=True)
class Load:
    feeds: int
    # In seconds.
    every: int
    # Whether 20 of 10,000 hosts hold four fifths of the feeds.
    is_skewed: bool = False

    def scaled(self, times: float) -> "Load":
        """Fewer feeds have a shorter interval, which keeps the rate of polls."""
        every = max(SHORTEST_INTERVAL, round(self.every * times))
        return replace(self, feeds=max(1, round(self.feeds * times)), every=every)

    def urls(self, server: Nginx) -> list[str]:
        return [f"https://{self.host(no)}.{DOMAIN}:{server.port}/slow/{no}" for no in range(self.feeds)]

    def host(self, no: int) -> str:
        if not self.is_skewed:
            return f"host-{no % max(1, self.feeds // 10)}"
        # Neighbours share a small host, so that the set-up reuses connections. Their due times are unrelated.
        return f"big-{no // 5 % BIG_HOSTS}" if no % 5 else f"host-{no * (HOSTS - BIG_HOSTS) // self.feeds}"


MILLION = Load(10**6, 600, is_skewed=True)


@contextmanager
def slow_nginx(folder: Path) -> Iterator[Nginx]:
    """Answer each poll after 200 ms."""
    with nginx(folder, LOG, SLOW) as server:
        yield server


def read_polls(server: Nginx) -> Polls:
    """Every poll so far, each of which must have got a 304."""
    # nginx writes its log a moment after it replies.
    time.sleep(0.2)
    polls: Polls = defaultdict(list)
    with (server.folder / "polls.log").open() as lines:
        for ended, took, status, path in map(str.split, lines):
            if status == "304":
                polls[int(path.removeprefix("/slow/"))].append(float(ended) - float(took))
            elif status != ABANDONED:
                raise RuntimeError(f"wrong answer: nginx sent {status} for {path}")
    return {feed: sorted(starts) for feed, starts in polls.items()}


def count_polls(polls: Polls, start: float, end: float) -> int:
    count = sum(start <= at < end for starts in polls.values() for at in starts)
    if not count:
        raise RuntimeError("wrong answer: no feed was polled")
    return count

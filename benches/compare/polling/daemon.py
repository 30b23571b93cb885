"""A whole Feedmill that polls podcasts, and what its Redis says of their scans."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..node import Node
from ..servers import EPISODES, Nginx, Redis, dns, redis

LAST_SCANS = """
local scans = {}
for feed = tonumber(ARGV[1]), tonumber(ARGV[2]) do
    local fields = redis.call('HMGET', 'feedmill:feed:' .. feed, 'at', 'outcome', 'late_ms', 'records')
    scans[#scans + 1] = feed .. ' ' .. table.concat(fields, ' ')
end
return scans
"""


@dataclass(frozen=True)
class Scan:
    feed: int
    at: str
    outcome: str
    late_ms: int


@dataclass(frozen=True)
class Feedmill(Node):
    redis: Redis
    urls: Sequence[str]

    def schedule(self, every: str) -> None:
        """Import the feeds, which spreads them over their first interval."""
        self.import_feeds(self.urls, "--every", every)

    def last_scans(self) -> set[Scan]:
        """Read what the app sees of each feed, which must be a good scan of the whole podcast."""
        scans = set()
        for first in range(0, len(self.urls), 5000):
            last = min(first + 5000, len(self.urls)) - 1
            for line in self.redis.ask("EVAL", LAST_SCANS, "0", str(first), str(last)):
                match line.split():
                    case [feed, at, outcome, late_ms, records] if outcome != "failed" and records == str(
                        EPISODES
                    ):
                        scans.add(Scan(int(feed), at, outcome, int(late_ms)))
                    case _:
                        raise RuntimeError(f"wrong answer: a stats hash says {line}")
        return scans

    def messages(self) -> int:
        return int(self.redis.ask("XLEN", "feedmill:events")[0])

    def waiting(self) -> int:
        """Count the feeds that are well overdue and have not started."""
        return sum(json.loads(line)["status"] == "late" for line in self.command("status").splitlines())


@contextmanager
def scanned_once(
    binary: Path, folder: Path, nginx: Nginx, urls: Sequence[str], more: str = ""
) -> Iterator[Feedmill]:
    """Yield a Feedmill that has a snapshot of each URL and no schedule, and check that it sends no more."""
    with redis(folder) as queue, dns() as port:
        feedmill = Feedmill(binary, folder, queue, urls)
        feedmill.configure(nginx, queue.port, dns_port=port, more=more)
        if urls:
            feedmill.schedule("never")
        feedmill.command("run", "--burst")
        sent = feedmill.messages()
        yield feedmill
        if feedmill.messages() != sent:
            raise RuntimeError("wrong answer: a message was sent although no feed changed")

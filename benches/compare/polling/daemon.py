"""A whole Feedmill that polls podcasts, and what its Redis says of their scans."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

from ..node import Node
from ..servers import EPISODES, Nginx, Redis, dns, redis

# Quiet polls are written out this often, so only a whole period shows what they cost.
CHECKPOINT_SECONDS = 60
LAST_SCANS = """
local scans = {}
for feed = tonumber(ARGV[1]), tonumber(ARGV[2]) do
    local fields = redis.call('HMGET', 'feedmill:feed:' .. feed, 'outcome', 'records')
    scans[#scans + 1] = tostring(fields[1]) .. ' ' .. tostring(fields[2])
end
return scans
"""


@dataclass(frozen=True)
class Feedmill(Node):
    redis: Redis
    urls: Sequence[str]

    def schedule(self, every: str) -> None:
        """Import the feeds. Those that had a longer interval move to their offsets within the new one."""
        self.import_feeds(self.urls, "--every", every)

    def due_times(self) -> list[float]:
        """A Unix time at which each feed is or was due, rounded down to a second."""
        times = {}
        with Popen(self.arguments("status"), cwd=self.folder, stdout=PIPE, stderr=DEVNULL) as status:
            for feed in map(json.loads, status.stdout or ()):
                if feed["due_at"]:
                    times[int(feed["id"])] = datetime.fromisoformat(feed["due_at"]).timestamp()
        if status.returncode or len(times) != len(self.urls):
            raise RuntimeError(
                f"wrong answer: `status` has {len(times)} due times for {len(self.urls)} feeds"
            )
        return [times[feed] for feed in range(len(times))]

    def outcomes(self) -> list[str]:
        """Read what the app sees of each feed, which must be a good scan of the whole podcast."""
        outcomes = []
        for first in range(0, len(self.urls), 5000):
            last = min(first + 5000, len(self.urls)) - 1
            for line in self.redis.ask("EVAL", LAST_SCANS, "0", str(first), str(last)):
                outcome, records = line.split()
                if outcome == "failed" or records != str(EPISODES):
                    raise RuntimeError(f"wrong answer: a stats hash says {line}")
                outcomes.append(outcome)
        return outcomes

    def hashes_written(self) -> int:
        lines = (line for line in self.redis.ask("INFO", "commandstats") if line.startswith("cmdstat_hset:"))
        return sum(int(line.split(",")[0].split("=")[1]) for line in lines)

    def wait_for_checkpoint(self, seconds: float, hashes: int) -> None:
        """Wait that long, and longer until Redis has been sent that many stats hashes."""
        wanted = self.hashes_written() + hashes
        time.sleep(seconds)
        deadline = time.monotonic() + CHECKPOINT_SECONDS
        while self.hashes_written() < wanted:
            if time.monotonic() > deadline:
                raise RuntimeError("wrong answer: Redis has not heard of the polls")
            time.sleep(0.25)


@contextmanager
def scanned_once(
    binary: Path, folder: Path, nginx: Nginx, urls: Sequence[str], more: str = "", database: str = "state.db"
) -> Iterator[Feedmill]:
    """Yield a Feedmill that has a snapshot of each URL and nothing due, and check that it sends nothing."""
    with redis(folder) as queue, dns() as port:
        feedmill = Feedmill(binary, folder, queue, urls)
        # Without first messages to keep, the database is as it would be once `retain` has passed.
        more += "[defaults]\nbaseline = true\n"
        feedmill.configure(nginx, queue.port, dns_port=port, database=database, more=more)
        if urls:
            feedmill.schedule("365d")
        feedmill.command("run", "--burst")
        yield feedmill
        if queue.ask("XLEN", "feedmill:events") != ["0"]:
            raise RuntimeError("wrong answer: a message was sent although no feed changed")

"""A whole Feedmill: its config, its SQLite state and its Redis."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .servers import EPISODES, Nginx, Process, Redis, dns, redis, running

CONFIG = """
database = "state.db"
[sink]
url = "redis://127.0.0.1:{redis}"
[fetch]
allow_networks = ["127.0.0.0/8"]
nameservers = ["127.0.0.1:{dns}"]
ca_file = "{ca_file}"
"""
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
class Feedmill:
    binary: Path
    folder: Path
    redis: Redis
    urls: Sequence[str]

    def command(self, *words: str) -> str:
        command: list[str | Path] = [self.binary, *words, "--config", "feedmill.toml"]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"feedmill {' '.join(words)} failed:\n{done.stderr[-2000:]}")
        return done.stdout

    def schedule(self, every: str) -> None:
        """Import the feeds, which spreads them over their first interval."""
        self.command("feeds", "import", "feeds.csv", "--every", every)

    @contextmanager
    def daemon(self) -> Iterator[Process]:
        with running([self.binary, "run", "--config", "feedmill.toml"], self.folder) as process:
            process.wait_until(lambda: "started" in process.log.read_text())
            yield process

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
def scanned_once(binary: Path, folder: Path, nginx: Nginx, urls: Sequence[str]) -> Iterator[Feedmill]:
    """Yield a Feedmill that has a snapshot of each URL and no schedule, and check that it sends no more."""
    with redis(folder) as queue, dns() as port:
        (folder / "feedmill.toml").write_text(
            CONFIG.format(redis=queue.port, dns=port, ca_file=nginx.ca_file)
        )
        (folder / "feeds.csv").write_text(
            "id,url\n" + "".join(f"{no},{url}\n" for no, url in enumerate(urls))
        )
        feedmill = Feedmill(binary, folder, queue, urls)
        if urls:
            feedmill.schedule("never")
        feedmill.command("run", "--burst")
        sent = feedmill.messages()
        yield feedmill
        if feedmill.messages() != sent:
            raise RuntimeError("wrong answer: a message was sent although no feed changed")

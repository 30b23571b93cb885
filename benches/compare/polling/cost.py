"""The CPU time of a poll that gets a 304, beside clients that keep no state."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..data import ROOT
from ..options import Options
from ..report import verdict
from ..servers import ADDRESSES, NEEDS, Nginx, Process, nginx, running
from .daemon import CHECKPOINT_SECONDS, scanned_once

PEERS = ("reqwest", "net-http")
WARM_UP_SECONDS = 3
# Enough for a tool that puts off none of a poll's work.
SHORT_SECONDS = 10


@dataclass(frozen=True)
class Rate:
    per_cpu_second: float
    per_second: float
    peak_mib: float
    redis_share: float


@dataclass(frozen=True)
class Cost:
    """Every tool asks 32 hosts, and is charged for all its CPU time. Feedmill also pays for Redis's."""

    name: str
    about: str
    nginx: str
    # Each is due every two seconds.
    feeds: int
    # How many times each peer's rate Feedmill's should be.
    peers: dict[str, float]

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return (*NEEDS, "ruby") if "net-http" in self.peers and "net-http" in tools else NEEDS

    def run(self, options: Options) -> Iterator[str]:
        samples: dict[str, list[Rate]] = {
            tool: [] for tool in (*options.binaries, *self.peers) if tool in options.tools
        }
        with options.scratch() as folder, nginx(folder, self.nginx) as server:
            for _ in range(options.runs):
                for tool, rates in samples.items():
                    rates.append(self.measure(tool, server, options))
        medians = {
            tool: sorted(rates, key=lambda rate: rate.per_cpu_second)[(len(rates) - 1) // 2]
            for tool, rates in samples.items()
        }
        ours = medians.get("feedmill")
        yield "\n| Tool     | Polls per CPU s | Polls per s | Peak MiB | Feedmill's ratio |"
        yield "| -------- | --------------: | ----------: | -------: | ---------------: |"
        for tool, rate in medians.items():
            ratio = f"{ours.per_cpu_second / rate.per_cpu_second:.2f}x" if ours else ""
            figures = f"{rate.per_cpu_second:15,.0f} | {rate.per_second:11,.0f} | {rate.peak_mib:8.0f}"
            yield f"| {tool:8} | {figures} | {ratio:>16} |"
        if ours:
            yield f"\n- Redis used {ours.redis_share:.0%} of Feedmill's CPU time"
            for peer, times in self.peers.items():
                if peer in medians:
                    ratio_to_peer = ours.per_cpu_second / medians[peer].per_cpu_second
                    target = f"{times:g}x {peer} ({ratio_to_peer:.2f}x)"
                    yield verdict(target, met=ratio_to_peer >= times, scale=options.scale)

    def measure(self, tool: str, server: Nginx, options: Options) -> Rate:
        urls = server.podcasts(max(1, round(self.feeds * options.scale)))
        with options.scratch() as folder:
            if tool in PEERS:
                ruby: list[str | Path] = ["ruby", ROOT / "benches/compare/peers/net_http_poll.rb"]
                peer = ruby if tool == "net-http" else [options.built / "reqwest-poll"]
                with running(
                    [*peer, server.ca_file, server.etag(), *urls[: len(ADDRESSES)]], folder
                ) as process:
                    return watch(server, process, lambda: time.sleep(SHORT_SECONDS))
            with scanned_once(options.binaries[tool], folder, server, urls) as feedmill:
                feedmill.schedule("2s")
                # The baseline's window also lasts until it has written every feed's hash.
                seconds = CHECKPOINT_SECONDS if tool == "feedmill" else SHORT_SECONDS
                wait = partial(feedmill.wait_for_checkpoint, seconds, hashes=len(urls))
                with feedmill.daemon() as process:
                    rate = watch(server, process, wait, feedmill.redis.process)
                    if set(feedmill.outcomes()) != {"not_modified"}:
                        raise RuntimeError("wrong answer: Redis has not heard of every feed's polls")
                return rate


def watch(server: Nginx, client: Process, wait: Callable[[], None], redis: Process | None = None) -> Rate:
    def sample() -> tuple[int, float, float, float]:
        return server.mark(), client.cpu(), redis.cpu() if redis else 0, time.monotonic()

    time.sleep(WARM_UP_SECONDS)
    before = sample()
    wait()
    after = sample()
    polls = server.not_modified(before[0], after[0])
    redis_cpu = after[2] - before[2]
    cpu = max(after[1] - before[1] + redis_cpu, 0.01)
    return Rate(polls / cpu, polls / (after[3] - before[3]), client.peak_mib(), redis_cpu / cpu)

"""Polling unchanged feeds from nginx on loopback: what a poll costs, and how a fleet keeps time.

These cases read /proc, so they run on Linux.
"""

import statistics
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..data import ROOT
from ..options import Options
from ..report import against_baseline, verdict
from ..servers import ADDRESSES, DOMAIN, NEEDS, Nginx, Process, nginx, running
from .daemon import Scan, scanned_once

PEERS = ("reqwest", "net-http")
BIG_HOSTS = 20
WARM_UP_SECONDS = 3
MEASURED_SECONDS = 10
NEW_CONNECTIONS = "keepalive_timeout 0;"
NO_RESUMPTION = "ssl_session_tickets off; ssl_session_cache off;"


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
        if ours and options.scale == 1:
            for peer, times in self.peers.items():
                if peer in medians:
                    yield verdict(
                        f"{times:g}x {peer}", met=ours.per_cpu_second >= times * medians[peer].per_cpu_second
                    )

    def measure(self, tool: str, server: Nginx, options: Options) -> Rate:
        urls = server.podcasts(max(1, round(self.feeds * options.scale)))
        with options.scratch() as folder:
            if tool in PEERS:
                ruby: list[str | Path] = ["ruby", ROOT / "benches/compare/peers/net_http_poll.rb"]
                peer = ruby if tool == "net-http" else [options.built / "reqwest-poll"]
                with running(
                    [*peer, server.ca_file, server.etag(), *urls[: len(ADDRESSES)]], folder
                ) as process:
                    return watch(server, process)
            with scanned_once(options.binaries[tool], folder, server, urls) as feedmill:
                feedmill.schedule("2s")
                with feedmill.daemon() as process:
                    rate = watch(server, process, feedmill.redis.process)
                if not any(scan.outcome == "not_modified" for scan in feedmill.last_scans()):
                    raise RuntimeError("wrong answer: Redis has not heard of the polls")
                return rate


def watch(server: Nginx, client: Process, redis: Process | None = None) -> Rate:
    def sample_after(seconds: float) -> tuple[int, float, float]:
        time.sleep(seconds)
        return server.mark(), client.cpu(), redis.cpu() if redis else 0

    before, after = sample_after(WARM_UP_SECONDS), sample_after(MEASURED_SECONDS)
    polls, redis_cpu = server.not_modified(before[0], after[0]), after[2] - before[2]
    cpu = max(after[1] - before[1] + redis_cpu, 0.01)
    return Rate(polls / cpu, polls / MEASURED_SECONDS, client.peak_mib(), redis_cpu / cpu)


@dataclass(frozen=True)
class Fleet:
    """One whole interval, in real time. A smaller scale shortens it, and so keeps the rate of polls."""

    name: str
    about: str
    feeds: int
    seconds: int
    max_mib: float
    # Whether 20 of 10,000 hosts hold four fifths of the feeds, and the daemon gets one core.
    is_skewed: bool = False

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return NEEDS

    def run(self, options: Options) -> Iterator[str]:
        figures = {}
        for tool, binary in options.binaries.items():
            yield f"\n{tool}:\n"
            figures[tool] = yield from self.measure(binary, options)
        yield from against_baseline(figures)

    def host(self, no: int, count: int) -> str:
        if not self.is_skewed:
            return f"host-{no % max(1, count // 10)}.{DOMAIN}"
        return (
            f"big-{no // 5 % BIG_HOSTS}.{DOMAIN}"
            if no % 5
            else f"host-{no // 5 % (10_000 - BIG_HOSTS)}.{DOMAIN}"
        )

    def measure(self, binary: Path, options: Options) -> Generator[str, None, dict[str, float]]:
        count, seconds = round(self.feeds * options.scale), max(2, round(self.seconds * options.scale))
        with options.scratch() as folder, nginx(folder) as server:
            urls = [f"https://{self.host(no, count)}:{server.port}/slow/{no}" for no in range(count)]
            limits = "".join(f"[fetch.hosts.'big-{no}.{DOMAIN}']\nper_host = 24\n" for no in range(BIG_HOSTS))
            with scanned_once(binary, folder, server, urls, limits) as feedmill:
                first, scans = feedmill.last_scans(), set[Scan]()
                with feedmill.daemon(one_core=self.is_skewed) as daemon:
                    mark, cpu, started = server.mark(), daemon.cpu(), time.monotonic()
                    if urls:
                        feedmill.schedule(f"{seconds}s")
                    imported = time.monotonic() - started
                    # A feed's scans are at least half an interval apart, so these looks see them all.
                    # The last feeds of the import are due up to an interval after its end.
                    for look in range(5):
                        at = started + imported + (seconds + 10) * look / 4
                        time.sleep(max(0, at - time.monotonic()))
                        scans |= feedmill.last_scans() - first
                    cpu, peak = daemon.cpu() - cpu, daemon.peak_mib()
                    share, end = cpu / (time.monotonic() - started), server.mark()
                    waiting = feedmill.waiting()
                state = sum(path.stat().st_size for path in folder.glob("state.db*")) / (1 << 20)
            polls = server.not_modified(mark, end) if urls else 0
        yield f"- Peak {peak:.1f} MiB, {share:.1%} of a core, {state:.0f} MiB of state"
        if urls:
            yield f"- {count:,} feeds imported in {imported:.1f} s, with {state * 1024 / count:.2f} KiB each"
            yield f"- {polls:,} polls, {polls / cpu:,.0f} per CPU s"
            yield from punctuality(scans, max(waiting, count - len({scan.feed for scan in scans})))
        if options.scale == 1:
            yield verdict(f"under {self.max_mib:g} MiB", met=peak < self.max_mib)
        return {"peak": peak, "CPU": cpu, "state": state} if urls else {"peak": peak}


def punctuality(scans: set[Scan], missed: int) -> Iterator[str]:
    late = sorted(scan.late_ms for scan in scans)
    on_time = sum(ms <= 5000 for ms in late) / (len(late) + missed)
    figures = f"median {statistics.median_low(late)}, 99% {late[len(late) * 99 // 100]}, most {late[-1]}"
    yield f"- {len(late):,} scans late by ms: {figures}; {missed} not started; {on_time:.2%} within 5 s"
    yield verdict("99% within 5 s of due", met=on_time >= 0.99)


CASES: tuple[Cost | Fleet, ...] = (
    Cost(
        "poll-tls",
        "a full TLS handshake for each poll",
        NEW_CONNECTIONS + NO_RESUMPTION,
        feeds=4000,
        peers={"reqwest": 0.9, "net-http": 35},
    ),
    Cost("poll-tls-resumed", "a resumed TLS session for each poll", NEW_CONNECTIONS, 4000, {"reqwest": 0.6}),
    Cost("poll-keep-alive", "connections that stay open", "", 10_000, {"reqwest": 0.4}),
    Fleet("fleet-idle", "a daemon with no feeds", feeds=0, seconds=10, max_mib=15),
    Fleet("fleet-2k", "2,000 feeds on 200 hosts, every minute, 200 ms a reply", 2000, 60, max_mib=44),
    Fleet(
        "fleet-1m", "1,000,000 feeds, most on 20 hosts, every 10 minutes, on one core", 10**6, 600, 128, True
    ),
)

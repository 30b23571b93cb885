"""A million feeds on PostgreSQL with two nodes, of which one is killed."""

import shutil
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..options import Options
from ..postgres import postgres
from ..report import against_baseline, verdict
from ..servers import NEEDS
from .daemon import CHECKPOINT_SECONDS, scanned_once
from .load import HOST_LIMITS, MILLION, count_polls, read_polls, slow_nginx
from .punctuality import LOG_SECONDS, ON_TIME_SECONDS, TARGET_SHARE, Schedule, Start, describe, share_within

LEASE_SECONDS = 20
SETTINGS = f"{HOST_LIMITS}[scan]\nlease = '{LEASE_SECONDS}s'\n"
# Time for the nodes to share the feeds out.
WARM_UP_SECONDS = 15
# The polls that are due in this time after the kill are judged.
AFTER_SECONDS = 60
# Killing a node that did less of the work would prove nothing.
LEAST_SHARE = 0.25


class Failover:
    """Both nodes run for as many checkpoint periods as there are runs."""

    name = "fleet-postgres"
    about = "the feeds of fleet-1m on PostgreSQL, with two nodes of which one is killed"

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return (*NEEDS, "postgres")

    def run(self, options: Options) -> Iterator[str]:
        figures = {}
        for tool, binary in options.binaries.items():
            yield f"\n{tool}:\n"
            figures[tool] = yield from measure(binary, options)
        yield from against_baseline(figures)


def measure(binary: Path, options: Options) -> Generator[str, None, dict[str, float]]:
    load = MILLION.scaled(options.scale)
    began = time.time()
    with (
        options.scratch() as folder,
        options.scratch() as other_folder,
        postgres() as database,
        slow_nginx(folder) as server,
        scanned_once(binary, folder, server, load.urls(server), SETTINGS, database.url) as feedmill,
    ):
        yield f"- {load.feeds:,} feeds, every {load.every} s, set up in {time.time() - began:.0f} s"
        shutil.copy(folder / "feedmill.toml", other_folder)
        # The first node is the one to die, since it also has the roles that only one node may have.
        with feedmill.daemon() as victim, replace(feedmill, folder=other_folder).daemon() as survivor:
            feedmill.schedule(f"{load.every}s")
            schedule = Schedule(feedmill.due_times(), load.every)
            time.sleep(WARM_UP_SECONDS)
            start = time.time()
            before = [it.cpu() for it in (database, victim, survivor)]
            feedmill.wait_for_checkpoint(CHECKPOINT_SECONDS * options.runs, hashes=1)
            after = [it.cpu() for it in (database, victim, survivor)]
            victim.popen.kill()
            killed = time.time()
            time.sleep(AFTER_SECONDS + LEASE_SECONDS + ON_TIME_SECONDS + LOG_SECONDS)
            peak = survivor.peak_mib()
        polls = read_polls(server)
        # A killed node loses its last checkpoint, but the other has stopped cleanly.
        outcomes = feedmill.outcomes()
        judged = (feed for feed, at in polls.items() if killed + 1 < at[-1] < killed + AFTER_SECONDS)
        if any(outcomes[feed] != "not_modified" for feed in judged):
            raise RuntimeError("wrong answer: Redis has not heard of every poll")
    server_cpu, victim_cpu, survivor_cpu = (late - early for early, late in zip(before, after, strict=True))
    node_cpu = max(victim_cpu + survivor_cpu, 0.01)
    if victim_cpu < LEAST_SHARE * node_cpu:
        raise RuntimeError(f"the node that was killed had done only {victim_cpu / node_cpu:.0%} of the work")
    count = count_polls(polls, start, killed)
    yield f"- {count:,} polls in {killed - start:.0f} s with both nodes"
    yield f"- The server's CPU time for each poll: {server_cpu / count * 1e6:.0f} µs"
    yield f"- The nodes' CPU time for each poll: {node_cpu / count * 1e6:.0f} µs"
    yield f"- The killed node had {victim_cpu / node_cpu:.0%} of that; the other peaked at {peak:.0f} MiB"
    # A poll that was not yet late at the kill may have died with its node.
    cut = killed - ON_TIME_SECONDS
    steady = schedule.starts(polls, start, cut)
    yield from judge(steady, schedule.starts(polls, cut, killed + AFTER_SECONDS), killed, options.scale)
    return {"server's CPU for a poll": server_cpu / count, "nodes' CPU for a poll": node_cpu / count}


def judge(steady: Sequence[Start], after: Sequence[Start], killed: float, scale: float) -> Iterator[str]:
    yield f"- Before the kill: {describe(steady)}"
    yield f"- In the {AFTER_SECONDS} s after it: {describe(after)}"
    if late := [start.due - killed for start in after if start.late > ON_TIME_SECONDS]:
        yield f"- {len(late):,} were not on time, the last of them due {max(late):.0f} s after the kill"
    for starts, seconds, when in (
        (steady, ON_TIME_SECONDS, "before the kill"),
        (after, ON_TIME_SECONDS + LEASE_SECONDS, "after it, which allows for one lease"),
    ):
        share = share_within(starts, seconds)
        target = f"{TARGET_SHARE:.0%} within {seconds} s of due {when} ({share:.2%})"
        yield verdict(target, met=share >= TARGET_SHARE, scale=scale)

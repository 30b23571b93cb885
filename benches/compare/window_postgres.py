"""Scan windows on PostgreSQL at two sizes, to see that the server's work grows in step with the feeds."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .client import Message, own_redis
from .node import Node, window
from .options import Options
from .postgres import postgres
from .report import against_baseline, verdict
from .servers import EPISODES, NEEDS, Nginx, nginx

FEEDS = 5000
TIMES = 10
MAX_GROWTH = 15
# Each window's id, and the outcome that all its scans must have.
WINDOWS = {"first": "changed", "second": "not_modified"}


@dataclass(frozen=True)
class Cost:
    wall: float
    daemon_cpu: float
    server_cpu: float


class WindowPostgres:
    name = "window-postgres"
    about = "one run of two windows, over 5,000 feeds and over 50,000; the second gets only 304s"

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return (*NEEDS, "postgres")

    def run(self, options: Options) -> Iterator[str]:
        few = max(1, round(FEEDS * options.scale))
        many = few * TIMES
        costs: dict[str, dict[int, dict[str, Cost]]] = {tool: {} for tool in options.binaries}
        with options.scratch() as folder, nginx(folder) as server:
            for count in (few, many):
                for tool, binary in options.binaries.items():
                    costs[tool][count] = measure(binary, count, server, options)
        figures = {}
        for tool, sizes in costs.items():
            yield f"\n{tool}:\n"
            yield "| Window |  Feeds | Wall s | Daemon CPU s | Server CPU s |"
            yield "| ------ | -----: | -----: | -----------: | -----------: |"
            for name in WINDOWS:
                for count, windows in sizes.items():
                    it = windows[name]
                    times = f"{it.wall:6.2f} | {it.daemon_cpu:12.2f} | {it.server_cpu:12.2f}"
                    yield f"| {name:6} | {count:6,} | {times} |"
            yield ""
            for name in WINDOWS:
                growth = sizes[many][name].server_cpu / sizes[few][name].server_cpu
                target = f"at most {MAX_GROWTH}x the server's CPU for {TIMES}x the feeds, {name} window"
                yield verdict(f"{target} ({growth:.1f}x)", met=growth <= MAX_GROWTH)
            figures[tool] = {
                f"server CPU in the {name} window of {many:,}": it.server_cpu
                for name, it in sizes[many].items()
            }
        yield from against_baseline(figures)


def measure(binary: Path, count: int, server: Nginx, options: Options) -> dict[str, Cost]:
    """Each call has a new PostgreSQL, so that its planner has no statistics from an earlier one."""
    costs = {}
    with options.scratch() as folder, postgres() as database, own_redis(folder) as client:
        node = Node(binary, folder)
        # Nothing takes messages until a window is over, so the queue must have room for them all.
        node.configure(server, client.port, sink="resque", database=database.url, max_queued=10 * count)
        node.import_feeds(server.podcasts(count), "--every", "never")
        with node.daemon() as daemon:
            for name, outcome in WINDOWS.items():
                mark, cpu = server.mark(), database.cpu()
                usage = window(daemon, client, name)
                # The kernel counts in hundredths of a second, and a tiny window may take less.
                costs[name] = Cost(usage.wall, usage.cpu, max(database.cpu() - cpu, 0.01))
                check(list(client.take("resque")), name, outcome, count)
                # nginx writes its log a moment after it replies.
                time.sleep(0.2)
                if outcome == "not_modified" and (polls := server.not_modified(mark, server.mark())) != count:
                    raise RuntimeError(f"wrong answer: {polls} polls of {count} feeds")
    return costs


def check(messages: Sequence[Message], name: str, outcome: str, count: int) -> None:
    """The first window must send every episode once, and the second nothing but `window.finished`."""
    *others, last = messages
    if outcome == "not_modified" and others:
        raise RuntimeError(f"wrong answer: {len(others)} needless messages, such as {others[0]}")
    sent = [(it["feed"], change["key"]) for it in others for change in it.get("changes", [])]
    if outcome == "changed" and not len(sent) == len(set(sent)) == count * EPISODES:
        raise RuntimeError(f"wrong answer: {len(sent)} changes for {count * EPISODES} episodes")
    outcomes = {kind: scans for kind, scans in last["outcomes"].items() if scans}
    got = (last["window"], outcomes, last["stats"]["records"], last["deferred"])
    if got != (name, {outcome: count}, count * EPISODES, []):
        raise RuntimeError(f"wrong answer: {str(last)[:2000]}")

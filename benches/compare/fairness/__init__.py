"""Whether small healthy feeds keep time while slow hosts, large bodies and one big feed arrive together."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ..client import own_redis
from ..node import Node
from ..options import Options
from ..report import against_baseline
from ..servers import NEEDS, dns
from .judge import BUDGET_MIB, LONGEST_INTERVAL, TARGET_SECONDS, Run, judge
from .load import Load, serving
from .worker import Worker

WARM_UP_SECONDS = 30
BOUND_SECONDS = 180
# A healthy feed that meets both targets delivers its next change within this time.
CLOSING_SECONDS = LONGEST_INTERVAL + 2 * TARGET_SECONDS


class Fairness:
    name = "fairness"
    about = "one run of 50 healthy feeds beside 1,000 slow hosts, 500 bodies of 5 MB and 2,000,000 records"

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return NEEDS

    def run(self, options: Options) -> Iterator[str]:
        figures = {}
        for tool, binary in options.binaries.items():
            yield f"\n{tool}:\n"
            with serving(options) as load:
                run = measure(binary, load, options)
            figures[tool] = yield from judge(run)
        yield from against_baseline(figures)


def measure(binary: Path, load: Load, options: Options) -> Run:
    with options.scratch() as folder, own_redis(folder) as client, dns() as dns_port:
        node, worker = Node(binary, folder), Worker(client, load.large)
        node.configure(load.light, client.port, dns_port=dns_port, more=f"[scan]\nmemory = '{BUDGET_MIB}MiB'")
        # A daemon that is asked to stop would wait for the downloads that trickle.
        with node.daemon(stop=signal.SIGKILL) as daemon:

            def work_until(is_so: Callable[[], object], seconds: float) -> bool:
                deadline = time.monotonic() + seconds
                while not is_so() and time.monotonic() < deadline:
                    daemon.check()
                    worker.work()
                return bool(is_so())

            client.send(*load.put_healthy())
            if not work_until(
                lambda: all(len(worker.arrivals[feed]) > 1 for feed in load.healthy), WARM_UP_SECONDS
            ):
                raise RuntimeError(f"the healthy feeds did not start:\n{daemon.log.read_text()[-2000:]}")
            began = time.time()
            client.send(*load.put_others())
            bound = BOUND_SECONDS * min(1, max(0.25, options.scale))
            work_until(lambda: worker.large_done_at and worker.big_done_at, bound)
            # One more change from each healthy feed shows that none stopped just before the end.
            closing = time.time()
            work_until(lambda: worker.has_heard_from(load.healthy, closing), CLOSING_SECONDS)
            ended = time.time()
            return Run(load, worker, load.served(), began, ended, daemon.peak_mib())

"""The feeds of the fairness case, and the servers that hold them."""

import random
import resource
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..client import Message
from ..data import Recipe
from ..options import Options
from ..servers import DOMAIN, Nginx, nginx

EVERY_SECONDS = 5
BIG = "big"
# As XML, this many products take 5 MB.
LARGE = Recipe("xml", products=6330)
LARGE_PER_HOST = 5

# A healthy feed's one changing field is the time of the request. The log keeps it as the truth.
HEALTHY_LOG = "log_format served '$uri $stamp';"
HEALTHY = r"""
location /healthy- {
    set $stamp $msec;
    access_log served.log served;
    return 200 "id,stamp\nchanging,$stamp\nsteady,0\n";
}
"""
# This lasts 20 minutes, which is longer than any run and than a download's own timeout.
TRICKLE = "location /trickle- {" + "echo -n x; echo_flush; echo_sleep 2;\n" * 600 + "}"
BODIES = "location /large- { try_files /large.xml =404; }"


@dataclass(frozen=True)
class Load:
    # One nginx has the healthy and the trickling feeds and another the bodies, so that writing the
    # bodies cannot delay a healthy feed's reply.
    light: Nginx
    heavy: Nginx
    healthy: list[str]
    trickling: list[str]
    large: list[str]
    big_records: int

    def put_healthy(self) -> list[Message]:
        return [put(feed, feed, self.light, every=f"{EVERY_SECONDS}s", key="id") for feed in self.healthy]

    def put_others(self) -> list[Message]:
        """The commands are mixed in a fixed order, so that no kind of feed has a head start."""
        commands = [put(feed, feed, self.light) for feed in self.trickling]
        for no, feed in enumerate(self.large):
            commands.append(put(feed, f"large-{no // LARGE_PER_HOST}", self.heavy, baseline=True))
        commands.append(put(BIG, BIG, self.heavy, key="id"))
        random.Random(1).shuffle(commands)
        return commands

    def served(self) -> dict[str, list[str]]:
        """The stamps that each healthy feed has been served with, oldest first."""
        stamps = defaultdict(list)
        # The last piece is empty, or a line that nginx is still writing.
        for line in (self.light.folder / "served.log").read_text().split("\n")[:-1]:
            path, stamp = line.split()
            stamps[path.removeprefix("/")].append(stamp)
        return stamps


def put(feed: str, host: str, server: Nginx, **settings: object) -> Message:
    url = f"https://{host}.{DOMAIN}:{server.port}/{feed}"
    return {"op": "put", "feed": {"id": feed, "url": url, **settings}}


@contextmanager
def serving(options: Options) -> Iterator[Load]:
    def ids(kind: str, count: int) -> list[str]:
        return [f"{kind}-{no}" for no in range(max(1, round(count * options.scale)))]

    # nginx inherits this limit, and the usual 1,024 open files are too few for the trickling feeds.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 8192)), hard))
    records = max(1, round(2_000_000 * options.scale))
    with options.scratch() as first, options.scratch() as second:
        (second / "large.xml").symlink_to(options.feeds.get(LARGE).old)
        with (second / BIG).open("w") as big:
            big.write("id,stock\n")
            big.writelines(f"{no},{no % 1000}\n" for no in range(records))
        with (
            nginx(first, HEALTHY_LOG, HEALTHY + TRICKLE) as light,
            nginx(second, "", BODIES, certified_like=light) as heavy,
        ):
            yield Load(light, heavy, ids("healthy", 50), ids("trickle", 1000), ids("large", 500), records)

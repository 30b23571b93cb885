"""nginx with shops to serve, and the daemons and peers that scan them."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..client import Client, Message, own_redis
from ..data import ROOT
from ..measure import Usage, measure
from ..node import Node, window
from ..options import Options
from ..servers import ADDRESSES, Nginx, Process
from . import shops

CATALOGUE = 200_000
UNSCHEDULED = "[defaults]\nevery = 'never'"


@dataclass(frozen=True)
class Bench:
    options: Options
    folder: Path
    server: Nginx
    client: Client

    def url(self, shop: str) -> str:
        host = ADDRESSES[int(shop.removeprefix("shop-")) % len(ADDRESSES)]
        return f"https://{host}:{self.server.port}/shops/{shop}.xml"

    @contextmanager
    def daemons(self, feeds: Sequence[shops.Shop]) -> Iterator[dict[str, tuple[Process, Client]]]:
        """For each Feedmill, a daemon that has stored the old version of each shop, and its Redis."""
        shops.serve(self.folder, "old")
        with ExitStack() as stack:
            daemons = {}
            for tool, binary in self.options.binaries.items():
                node = Node(binary, stack.enter_context(self.options.scratch()))
                client = stack.enter_context(own_redis(node.folder))
                node.configure(self.server, client.port, sink="resque", more=UNSCHEDULED)
                process = stack.enter_context(node.daemon())
                for shop in feeds:
                    client.send(
                        {"op": "put", "feed": {"id": shop.id, "url": self.url(shop.id), "baseline": True}}
                    )
                window(process, client, "first")
                shops.check(changes(client.take("resque")), [])
                daemons[tool] = process, client
            yield daemons

    def ruby(self, state: Path, ids: Iterable[str]) -> tuple[Usage, list[shops.Change]]:
        script = ROOT / "benches/compare/peers/fork_per_shop.rb"
        arguments = [script, self.server.ca_file, self.client.port, state, *map(self.url, ids)]
        usage = measure(["ruby", *map(str, arguments)], state / "output", 0)
        return usage, [(job["feed"], job["op"], job["key"]) for job in self.client.take("resque")]

    def floor(self, feeds: Sequence[shops.Shop]) -> Usage:
        """Download and hash the version that is being served."""
        paths = {self.url(shop.id): self.folder / f"shops/{shop.id}.xml" for shop in feeds}
        output = self.folder / "hashes"
        usage = measure(
            [str(self.options.built / "reqwest-window"), str(self.server.ca_file), *paths], output, 0
        )
        want = (f"{url} {zlib.crc32(path.read_bytes())}" for url, path in paths.items())
        if sorted(output.read_text().splitlines()) != sorted(want):
            raise RuntimeError("wrong answer: reqwest's hashes are not those of the bodies")
        return usage


def changes(messages: Iterable[Message]) -> Iterator[shops.Change]:
    for message in messages:
        for change in message.get("changes", []):
            if change["record"]["id"] != change["key"]:
                raise RuntimeError(f"wrong answer: {change}")
            yield message["feed"], change["op"], change["key"]

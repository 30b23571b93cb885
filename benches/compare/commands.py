"""What checking a token and writing to the audit log add to a command, beside a release that did neither."""

import http.client
import json
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from .node import Node
from .options import Options
from .report import verdict
from .servers import free_port

FEEDS = 1000
COMMANDS = 3000
MOST = 1.1


@dataclass(frozen=True)
class Api:
    connection: http.client.HTTPConnection
    headers: dict[str, str]

    def call(self, method: str, route: str, body: object = None) -> bytes:
        data = None if method == "GET" else json.dumps(body or {}).encode()
        self.connection.request(method, f"/api/v1/{route}", data, self.headers)
        reply = self.connection.getresponse()
        answer = reply.read()
        if reply.status != 200:
            raise RuntimeError(f"wrong answer to {route}: {answer!r}")
        return answer

    def timed(self, op: str, turn: int) -> float:
        feed, started = f"feeds/{turn % FEEDS}", time.perf_counter()
        if op == "patch":
            self.call("PATCH", feed, {"meta": {"turn": turn}})
        else:
            self.call("POST", f"{feed}/{'resume' if turn // FEEDS % 2 else 'pause'}")
        return time.perf_counter() - started


class Commands:
    name = "commands"
    about = "commands through the API with a named token and an audit entry, beside the baseline without them"

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return ()

    def run(self, options: Options) -> Iterator[str]:
        with ExitStack() as stack:
            apis = {tool: start(stack, options, tool) for tool in options.binaries}
            for op in ("patch", "pause"):
                turns = [[api.timed(op, turn) for api in apis.values()] for turn in range(COMMANDS)]
                ms = [statistics.median(column) * 1000 for column in zip(*turns, strict=True)]
                yield f"`{op}`: " + ", ".join(
                    f"{tool} {it:.3f} ms" for tool, it in zip(apis, ms, strict=True)
                )
                if len(ms) == 2:
                    yield verdict(f"at most {MOST}x ({ms[0] / ms[1]:.2f}x)", met=ms[0] <= ms[1] * MOST)
            for tool, api in apis.items():
                check(api, tool)


def start(stack: ExitStack, options: Options, tool: str) -> Api:
    node, port = Node(options.binaries[tool], stack.enter_context(options.scratch())), free_port()
    (node.folder / "feedmill.toml").write_text(
        f"database = 'state.db'\n[admin]\nlisten = '127.0.0.1:{port}'\n"
    )
    node.import_feeds([f"https://shop-{no}.example/feed.xml" for no in range(FEEDS)], "--every", "never")
    headers = {}
    if tool == "feedmill":
        token = json.loads(node.command("tokens", "add", "benchmark", "--role", "admin"))["token"]
        headers["Authorization"] = f"Bearer {token}"
    stack.enter_context(node.daemon())
    return Api(stack.enter_context(closing(http.client.HTTPConnection("127.0.0.1", port))), headers)


def check(api: Api, tool: str) -> None:
    meta = json.loads(api.call("GET", "feeds/0/settings"))["own"]["meta"]
    if meta != {"turn": COMMANDS - FEEDS} or not json.loads(api.call("GET", "feeds/0"))["paused"]:
        raise RuntimeError(f"{tool} has not applied the commands")
    if tool == "feedmill":
        entries = json.loads(api.call("GET", "audit?feed=0"))["entries"]
        if sum(entry["actor"] == "benchmark" for entry in entries) != 2 * COMMANDS // FEEDS:
            raise RuntimeError(f"wrong audit log: {entries}")

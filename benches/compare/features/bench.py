"""One Feedmill with its servers, and the timing of an operation through each of its interfaces."""

import http.client
import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, TypeVar

from ..client import STREAM, Client, Message, own_redis
from ..node import Node
from ..options import Options
from ..postgres import postgres
from ..servers import Nginx, free_port, nginx
from .ranking import Note, Timing

DATABASES = ("SQLite", "PostgreSQL")
COMMAND_LINE, API, REDIS = "command line", "API", "Redis"
TOKEN = "benchmark"
# A feed of one record, on which each interface's least work is timed.
IDLE = "idle"
PATIENCE = 120
# A read is repeated for this long, at most five times, and the median counts.
REPEAT_SECONDS = 1

T = TypeVar("T")


@dataclass(frozen=True)
class Output:
    """What a command printed or the API answered. It is kept in a file, since it may be gigabytes."""

    path: Path

    def blocks(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            yield from iter(lambda: file.read(1 << 20), b"")

    def lines(self) -> int:
        return sum(block.count(b"\n") for block in self.blocks())

    def json(self) -> Message:
        return dict(json.loads(self.path.read_bytes()))

    def has(self, text: str) -> bool:
        return text.encode() in next(self.blocks(), b"")


Check = Callable[[Output], bool]


def lines(count: int) -> Check:
    return lambda output: output.lines() == count


def has(text: str) -> Check:
    return lambda output: output.has(text)


def items(name: str, count: int) -> Check:
    return lambda output: len(output.json()[name]) == count


@dataclass
class Bench:
    node: Node
    server: Nginx
    client: Client
    port: int
    # The folder of the peers.
    peers: Path
    # The folder of the files that are kept for the next database.
    shared: Path
    note: Note
    # The time of the least operation through each interface.
    least: dict[str, float] = field(default_factory=dict)
    published: int = 0

    def publish(self, path: Path, name: str) -> str:
        """Serve a file under a name, as a new version, and return its URL."""
        self.published += 1
        os.utime(path, (self.published, self.published))
        (self.server.folder / name).unlink(missing_ok=True)
        os.link(path, self.server.folder / name)
        # Writing it back to disk must not be charged to an operation.
        os.sync()
        return f"https://127.0.0.1:{self.server.port}/{name}"

    def pass_seconds(self, path: Path, count: int) -> float:
        """What the usual parser needs to go through a file of `count` records."""
        command = [str(self.peers / "bare-pass"), "".join(path.suffixes)[1:], str(path)]
        seconds, printed = repeated(lambda: subprocess.check_output(command))
        if int(printed) != count:
            raise RuntimeError(
                f"wrong answer: {path.name} has {count} records, but the peer says {printed!r}"
            )
        return seconds

    def time(
        self, name: str, interface: str, act: Callable[[], T], check: Callable[[T], bool], work: float
    ) -> None:
        """Time an operation once. Its floor is the interface's least, and `work` seconds more."""
        try:
            timed = once(act)
        except RuntimeError as error:
            raise RuntimeError(f"{name} through {interface}: {error}") from error
        self.record(name, interface, timed, check, work)

    def record(
        self, name: str, interface: str, timed: tuple[float, T], check: Callable[[T], bool], work: float
    ) -> None:
        seconds, result = timed
        if not check(result):
            shown = next(result.blocks(), b"") if isinstance(result, Output) else result
            raise RuntimeError(f"wrong answer to {name} through {interface}: {str(shown)[:1000]}")
        self.note(name, interface, Timing(seconds, self.least[interface] + work))

    def read_command(self, name: str, words: str, check: Check, work: float = 0, status: int = 0) -> None:
        self.record(name, COMMAND_LINE, repeated(lambda: self.run(words, status)), check, work)

    def command(self, name: str, words: str, check: Check, work: float = 0, status: int = 0) -> None:
        self.time(name, COMMAND_LINE, lambda: self.run(words, status), check, work)

    def get(self, name: str, route: str, check: Check, work: float = 0) -> None:
        self.record(name, API, repeated(lambda: self.call("GET", route)), check, work)

    def copy_database(self, is_right: Callable[[Path], bool]) -> None:
        """The floor is a copy of the resulting file that has reached the disk."""
        copy, again = self.node.folder / "copy.db", self.node.folder / "again.db"
        seconds, _ = once(lambda: self.run(f"copy-db {copy}"))
        os.sync()
        copying, _ = once(lambda: shutil.copy(copy, again))
        syncing, _ = once(os.sync)
        self.record("copy the database", COMMAND_LINE, (seconds, copy), is_right, copying + syncing)
        copy.unlink()
        again.unlink()

    def run(self, words: str, status: int = 0) -> Output:
        output = Output(self.node.folder / "output")
        output.path.unlink(missing_ok=True)
        with output.path.open("wb") as file:
            command = self.node.arguments(*words.split())
            done = subprocess.run(
                command, cwd=self.node.folder, stdout=file, stderr=subprocess.PIPE, check=False
            )
        if done.returncode != status:
            raise RuntimeError(f"feedmill {words} ended with {done.returncode}:\n{done.stderr[-2000:]!r}")
        return output

    def call(self, method: str, route: str, body: Message | BinaryIO | None = None) -> Output:
        output = Output(self.node.folder / "output")
        output.path.unlink(missing_ok=True)
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, blocksize=1 << 20)) as connection:
            data = json.dumps(body).encode() if isinstance(body, dict) else body
            path = route if route.startswith("/") else f"/api/v1/{route}"
            connection.request(method, path, data, {"Authorization": f"Bearer {TOKEN}"})
            reply = connection.getresponse()
            if reply.status >= 300:
                raise RuntimeError(f"{method} {route} failed: {reply.read()!r}")
            with output.path.open("wb") as file:
                file.writelines(iter(lambda: reply.read(1 << 20), b""))
        return output

    def submit(self, interface: str, command: Message) -> None:
        if interface == API:
            self.call("POST", "commands", command)
        else:
            self.client.send(command)

    def answer(self, kind: str, *, expects_failures: bool = False) -> Message:
        """Wait until the stream has a message of this type, return it, and empty the stream."""
        wrong = ["command.rejected"] + ([] if expects_failures else ["scan.failed"])
        after, deadline = "0", time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            for _, entries in self.client.ask("XREAD", "BLOCK", "1000", "STREAMS", STREAM, after) or ():
                for entry, (_, data) in entries:
                    after = entry.decode()
                    if any(is_of_type(data, it) for it in wrong):
                        raise RuntimeError(f"wrong answer: {data[:1000]!r}")
                    if is_of_type(data, kind):
                        self.drop_messages()
                        return dict(json.loads(data))
        raise RuntimeError(f"no {kind} came within {PATIENCE} s")

    def last_message(self) -> Message:
        """What a command has sent last. It empties the stream."""
        [(_, (_, data))] = self.client.ask("XREVRANGE", STREAM, "+", "-", "COUNT", "1")
        self.drop_messages()
        return dict(json.loads(data))

    def last_part(self, parts: int) -> Message:
        """Wait for `changes` in too many parts to read. Return the last, and empty the stream."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            if int(self.client.ask("XLEN", STREAM)) >= parts:
                for _, (_, data) in self.client.ask("XREVRANGE", STREAM, "+", "-", "COUNT", "2"):
                    if is_of_type(data, "changes") and (last := json.loads(data))["part"] == parts:
                        self.drop_messages()
                        return dict(last)
            time.sleep(0.002)
        raise RuntimeError(f"{parts} messages did not come within {PATIENCE} s")

    def drop_messages(self) -> None:
        self.client.ask("UNLINK", STREAM)

    def settle(self) -> None:
        """Wait until the daemon has sent all that it has, and drop that."""
        while self.call("GET", "status").json()["outbox"]["messages"]:
            time.sleep(0.05)
        self.drop_messages()

    def ask(self, interface: str, command: Message, answer: str = "scan.finished") -> Message:
        self.submit(interface, {**command, "request": time.monotonic_ns()})
        return self.answer(answer)

    @contextmanager
    def daemon(self) -> Iterator[None]:
        with self.node.daemon() as daemon:
            self.settle()
            self.least[REDIS], _ = repeated(lambda: self.ask(REDIS, {"op": "scan", "feed": IDLE}))
            self.least[API], _ = repeated(lambda: self.call("POST", f"feeds/{IDLE}/pause"))
            try:
                yield
            except RuntimeError as error:
                raise RuntimeError(f"{error}\n{daemon.log.read_text()[-2000:]}") from error


def is_of_type(message: bytes, kind: str) -> bool:
    """Parsing each message would take longer than sending it."""
    return f'"type":"{kind}"'.encode() in message[:300]


def once(act: Callable[[], T]) -> tuple[float, T]:
    started = time.perf_counter()
    result = act()
    return time.perf_counter() - started, result


def repeated(act: Callable[[], T]) -> tuple[float, T]:
    runs = [once(act)]
    while len(runs) < 5 and sum(seconds for seconds, _ in runs) < REPEAT_SECONDS:
        runs.append(once(act))
    return statistics.median(seconds for seconds, _ in runs), runs[-1][1]


@contextmanager
def bench(options: Options, database: str, shared: Path, note: Note) -> Iterator[Bench]:
    with ExitStack() as stack:
        folder, port = stack.enter_context(options.scratch()), free_port()
        server, client = stack.enter_context(nginx(folder)), stack.enter_context(own_redis(folder))
        url = "state.db" if database == "SQLite" else stack.enter_context(postgres()).url
        node = Node(options.binaries["feedmill"], folder)
        admin = f"[admin]\nlisten = '127.0.0.1:{port}'\ntoken = '{TOKEN}'\n"
        node.configure(server, client.port, database=url, max_queued=1_000_000, more=admin)
        it = Bench(node, server, client, port, options.built, shared, note)
        (folder / "one").write_text("id,price\n1,2\n")
        it.run(f"feeds add {IDLE} {it.publish(folder / 'one', 'idle.csv')} --every never")
        it.run(f"scan {IDLE}")
        it.least[COMMAND_LINE], _ = repeated(lambda: it.run(f"feeds pause {IDLE}"))
        it.drop_messages()
        yield it

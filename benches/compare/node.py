"""One Feedmill with a config in a folder of its own: its commands, its daemon and its scan windows."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .client import RESQUE_QUEUE, Client
from .measure import Usage
from .servers import Nginx, Process, running

WINDOW_SECONDS = 600


@dataclass(frozen=True)
class Node:
    binary: Path
    folder: Path

    def configure(
        self,
        server: Nginx,
        redis_port: int,
        *,
        sink: str = "stream",
        dns_port: int | None = None,
        database: str = "state.db",
        max_queued: int | None = None,
        more: str = "",
    ) -> None:
        """Write a config that reaches the servers on loopback. `more` holds further TOML tables."""
        job = "" if sink == "stream" else "job = 'feeds.apply'"
        limit = f"max_queued = {max_queued}" if max_queued else ""
        nameservers = f"nameservers = ['127.0.0.1:{dns_port}']" if dns_port else ""
        (self.folder / "feedmill.toml").write_text(
            f"database = '{database}'\n"
            f"[fetch]\nallow_networks = ['127.0.0.0/8']\nca_file = '{server.ca_file}'\n{nameservers}\n"
            f"[sink]\nkind = '{sink}'\nurl = 'redis://127.0.0.1:{redis_port}'\n{job}\n{limit}\n{more}\n"
        )

    def arguments(self, *words: str) -> list[str]:
        return [str(self.binary), *words, "--config", str(self.folder / "feedmill.toml")]

    def command(self, *words: str) -> str:
        done = subprocess.run(
            self.arguments(*words), cwd=self.folder, capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise RuntimeError(f"feedmill {' '.join(words)} failed:\n{done.stderr[-2000:]}")
        return done.stdout

    def quietly(self, *words: str, status: int = 0) -> None:
        """Run a command whose output is too large to keep."""
        done = subprocess.run(
            self.arguments(*words), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False
        )
        if done.returncode != status:
            raise RuntimeError(f"feedmill {' '.join(words)} failed:\n{done.stderr[-2000:]}")

    def import_feeds(self, urls: Sequence[str], *flags: str) -> None:
        """Each feed's id is its place in the list."""
        rows = "".join(f"{no},{url}\n" for no, url in enumerate(urls))
        (self.folder / "feeds.csv").write_text("id,url\n" + rows)
        self.command("feeds", "import", "feeds.csv", *flags)

    @contextmanager
    def daemon(self, stop: signal.Signals = signal.SIGTERM, *, one_core: bool = False) -> Iterator[Process]:
        pinning = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))] if one_core else []
        with running([*pinning, *self.arguments("run")], self.folder, stop=stop) as process:
            process.wait_until(lambda: "started" in process.log.read_text())
            yield process


def window(daemon: Process, client: Client, name: str) -> Usage:
    """Scan every feed in a window. Its messages stay in the Resque queue, `window.finished` last."""
    started, cpu = time.perf_counter(), daemon.cpu()
    client.send({"op": "window", "id": name})
    while b'"window.finished"' not in (last := client.ask("LINDEX", RESQUE_QUEUE, "-1") or b""):
        daemon.check()
        if time.perf_counter() - started > WINDOW_SECONDS:
            raise RuntimeError(f"a window did not finish within {WINDOW_SECONDS} s")
        time.sleep(0.02)
    wall = time.perf_counter() - started
    if failed := json.loads(last)["args"][0]["failed"]:
        raise RuntimeError(f"{len(failed)} scans failed:\n{daemon.log.read_text()[-2000:]}")
    return Usage(wall, daemon.cpu() - cpu, daemon.peak_mib())

"""A download by SFTP beside OpenSSH's own client, on loopback and through a link with a delay."""

import contextlib
import filecmp
import json
import os
import pwd
import queue
import shutil
import socket
import socketserver
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from .data import ROOT, Feeds, Recipe
from .measure import measure
from .options import Options
from .report import verdict
from .servers import free_port, running
from .tools import check_first_scan

MAX_RATIO = 1.5
# The time that the link adds to a round trip.
DELAY_SECONDS = 0.02


class Sftp:
    name = "sftp"
    about = "the download of 200,000 products as CSV from OpenSSH, from connecting to the last byte"

    def needs(self, tools: Sequence[str]) -> Sequence[str]:
        return ("openssh",)

    def run(self, options: Options) -> Iterator[str]:
        if "feedmill" not in options.binaries:
            return
        feeds = options.feeds.get(Recipe("csv").scaled(options.scale))
        with sshd(feeds.new) as (folder, port), delayed(port) as slow_port:
            for link, to in (("loopback", port), ("20 ms of delay", slow_port)):
                runs = [
                    (feedmill(folder, to, feeds, options), openssh(folder, to, feeds, options))
                    for _ in range(options.runs)
                ]
                ours, theirs = (statistics.median(column) for column in zip(*runs, strict=True))
                yield f"{link}: Feedmill {ours:.2f} s, sftp {theirs:.2f} s"
                yield verdict(
                    f"within {MAX_RATIO}x of sftp ({ours / theirs:.2f}x)", met=ours <= MAX_RATIO * theirs
                )


def feedmill(folder: Path, port: int, feeds: Feeds, options: Options) -> float:
    with options.scratch() as scratch:
        command, output = (
            [str(options.binaries["feedmill"]), "--db", str(scratch / "state.db")],
            scratch / "output",
        )
        url, key = f"sftp://shop@127.0.0.1:{port}/~/feed.csv", (folder / "user").read_text()
        measure([*command, "scan", url, "--id", "shop", "--ssh-key", key], output, 0)
        with output.open(encoding="utf-8") as lines:
            if fault := check_first_scan(lines, feeds.truth):
                raise RuntimeError(f"wrong answer: {fault}")
        status = subprocess.run([*command, "status", "shop"], capture_output=True, check=True).stdout
        return float(json.loads(status)["last"]["stats"]["download_ms"]) / 1000


def openssh(folder: Path, port: int, feeds: Feeds, options: Options) -> float:
    with options.scratch() as scratch:
        # The client is not to read the user's own configuration, or to write to their list of hosts.
        trust = f"-F none -o StrictHostKeyChecking=no -o UserKnownHostsFile={scratch}/hosts".split()
        source, copy = "shop@127.0.0.1:feed.csv", scratch / "copy"
        command = ["sftp", "-q", *trust, "-i", str(folder / "user"), "-P", str(port), source, str(copy)]
        wall = measure(command, scratch / "output", 0).wall
        if not filecmp.cmp(copy, feeds.new, shallow=False):
            raise RuntimeError("wrong answer: sftp's copy differs")
        return wall


@contextlib.contextmanager
def sshd(feed: Path) -> Iterator[tuple[Path, int]]:
    """Serve the feed to the user `shop`, whose key is the file `user` in the folder that is yielded."""
    owner = pwd.getpwnam("nobody") if os.getuid() == 0 else None
    user, group = (owner.pw_uid, owner.pw_gid) if owner else (os.getuid(), os.getgid())
    # Not in the project's folder, which may be closed to the user who runs the server.
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        shutil.copy(feed, folder / "feed.csv")
        shutil.copy(ROOT / ".tools/debian/usr/sbin/sshd", folder)
        for key in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", folder / key], check=True)
        (folder / "passwd").write_text(f"shop:*:{user}:{group}::{folder}:/bin/sh\n")
        (folder / "group").write_text(f"shop:x:{group}:\n")
        (folder / "sshd.conf").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
            "StrictModes no\nUsePAM no\nPasswordAuthentication no\nPidFile none\n"
            "Subsystem sftp internal-sftp\n"
        )
        for path in (folder, folder / "host", folder / "feed.csv"):
            os.chown(path, user, group)
        # sshd refuses a locked account such as `nobody`, so it is shown a user database of its own.
        env = {
            "LD_PRELOAD": "libnss_wrapper.so",
            "NSS_WRAPPER_PASSWD": f"{folder}/passwd",
            "NSS_WRAPPER_GROUP": f"{folder}/group",
        }
        with running(
            [folder / "sshd", "-D", "-e", "-f", folder / "sshd.conf"], folder, owner=owner, env=env
        ) as server:
            server.wait_until(lambda: "listening" in server.log.read_text())
            yield folder, port


def forward(source: socket.socket, target: socket.socket) -> None:
    """Pass bytes on after half of the delay, without limiting their rate."""
    waiting: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def send() -> None:
        with contextlib.suppress(OSError):
            while (item := waiting.get())[1]:
                time.sleep(max(0, item[0] - time.monotonic()))
                target.sendall(item[1])
            target.shutdown(socket.SHUT_WR)

    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sender = threading.Thread(target=send)
    sender.start()
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 20):
            waiting.put((time.monotonic() + DELAY_SECONDS / 2, data))
    waiting.put((0, b""))
    sender.join()


@contextlib.contextmanager
def delayed(port: int) -> Iterator[int]:
    """Yield a port that leads to `port` through the delay."""

    class Link(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(("127.0.0.1", port)) as server:
                back = threading.Thread(target=forward, args=(server, self.request))
                back.start()
                forward(self.request, server)
                back.join()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Link) as link:
        threading.Thread(target=link.serve_forever).start()
        try:
            yield link.server_address[1]
        finally:
            link.shutdown()

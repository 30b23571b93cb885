"""A new Debian root, booted by systemd-nspawn with no network but its own loopback."""

import os
import platform
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from .checks import Failure, attempt, output, run, wait_until

PACKAGES = "systemd,systemd-sysv,dbus,ca-certificates,redis-server,busybox"
ENVIRONMENT = ("PATH=/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND=noninteractive")


@dataclass(frozen=True)
class Machine:
    root: Path
    init: str

    @property
    def enter(self) -> tuple[str, ...]:
        return ("nsenter", "--all", "--target", self.init, "env", "-i", *ENVIRONMENT)

    def attempt(self, line: str) -> subprocess.CompletedProcess[str]:
        return attempt(*self.enter, "sh", "-ec", line)

    def sh(self, line: str) -> str:
        return output(self.attempt(line))

    def succeeds(self, line: str) -> bool:
        return self.attempt(line).returncode == 0


def source() -> tuple[str, str]:
    """The suite and the mirror. This machine's suite has the glibc that a binary built here needs."""
    release = platform.freedesktop_os_release()
    own = release.get("VERSION_CODENAME") if release["ID"] == "debian" else None
    suite = os.environ.get("DEBIAN_SUITE") or own or "stable"
    mirrors = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    mirror = next((url for url in mirrors if url.startswith("http")), "http://deb.debian.org/debian")
    return suite, os.environ.get("DEBIAN_MIRROR") or mirror


def bootstrap(root: Path, cache: Path) -> None:
    suite, mirror = source()
    print(f"Making a root of Debian {suite}, which takes a few minutes.", flush=True)
    options = ("--variant=minbase", f"--include={PACKAGES}", f"--cache-dir={cache}")
    # Its mounts then end with it, even if it is interrupted.
    run("unshare", "--mount", "debootstrap", *options, suite, root, mirror)


def nspawn_groups() -> set[Path]:
    """The control groups that --keep-unit makes under this process's own, and leaves behind."""
    mounts = {"": ("", "unified"), "name=systemd": ("systemd",)}
    own = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    parents = [
        Path(f"/sys/fs/cgroup/{mount}{path}") for _, kind, path in own for mount in mounts.get(kind, ())
    ]
    return {parent / name for parent in parents for name in ("payload", "supervisor")}


def remove_group(group: Path) -> None:
    for folder, _, _ in os.walk(group, topdown=False):
        Path(folder).rmdir()


def shut_down(nspawn: subprocess.Popen[bytes]) -> None:
    nspawn.terminate()
    with suppress(subprocess.TimeoutExpired):
        nspawn.wait(120)
    if nspawn.returncode is None:
        for init in inits(nspawn):
            os.kill(int(init), signal.SIGKILL)
        nspawn.wait()


def inits(nspawn: subprocess.Popen[bytes]) -> list[str]:
    return attempt("pgrep", "--parent", str(nspawn.pid), "--exact", "systemd").stdout.split()


@contextmanager
def booted(root: Path) -> Iterator[Machine]:
    command = ["systemd-nspawn", f"--directory={root}", "--machine=feedmill-check", "--boot"]
    command += ["--private-network", "--register=no", "--link-journal=no", "--console=read-only"]
    log = root.with_name("console.log")
    with ExitStack() as stack:
        # Without a systemd on the host, nothing can give the container a unit of its own.
        if not Path("/run/systemd/system").exists():
            command.append("--keep-unit")
            for group in nspawn_groups():
                if not group.exists():
                    stack.callback(remove_group, group)
        console = stack.enter_context(log.open("w"))
        nspawn = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=console, stderr=console, start_new_session=True
        )
        stack.callback(shut_down, nspawn)

        def is_running() -> bool:
            if nspawn.poll() is not None:
                raise Failure(f"systemd-nspawn ended:\n{log.read_text()[-3000:]}")
            return any(
                Machine(root, init).succeeds("systemctl is-active multi-user.target")
                for init in inits(nspawn)
            )

        wait_until("systemd boots", is_running)
        yield Machine(root, inits(nspawn)[0])

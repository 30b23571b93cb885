"""Running commands, and stating what must hold."""

import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path


class Failure(Exception):
    pass


def attempt(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=1800)


def output(ran: subprocess.CompletedProcess[str]) -> str:
    if ran.returncode != 0:
        command = shlex.join(map(str, ran.args))
        raise Failure(f"`{command}` exited with {ran.returncode}:\n{ran.stdout[-3000:]}{ran.stderr[-3000:]}")
    return ran.stdout.strip()


def run(*command: str | Path) -> str:
    return output(attempt(*command))


def expect(what: str, found: object, wanted: object = True) -> None:
    if found != wanted:
        raise Failure(f"{what}: wanted {wanted!r:.500}, found {found!r:.500}")
    print(f"ok  {what}", flush=True)


def wait_until(what: str, is_so: Callable[[], object], seconds: float = 90) -> None:
    deadline = time.monotonic() + seconds
    while not is_so():
        if time.monotonic() > deadline:
            raise Failure(f"not within {seconds:.0f} s: {what}")
        time.sleep(0.25)
    print(f"ok  {what}", flush=True)


def process_status(text: str, *names: str) -> list[str]:
    """The first value of each named line of /proc/PID/status."""
    lines = dict(line.split(":", 1) for line in text.splitlines())
    return [lines[name].split()[0] for name in names]


def conclude(check: Callable[..., None]) -> None:
    """Calls `check` with the arguments as paths."""
    # An exception, unlike the default action, lets the cleanup run.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    try:
        check(*map(Path, sys.argv[1:]))
    except Failure as failure:
        sys.exit(f"FAILED: {failure}")
    print("All checks passed.")

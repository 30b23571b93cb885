"""The wall time, CPU time and peak memory of one command."""

import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# Linux counts a parent's memory in its child's peak, so a bare interpreter starts the command for us.
# That leaves a floor of about 8 MiB under every peak.
LAUNCHER = """
import os, sys, time
output = (os.POSIX_SPAWN_OPEN, 1, sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
start = time.perf_counter()
_, status, used = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ, file_actions=[output]), 0)
wall = time.perf_counter() - start
print(os.waitstatus_to_exitcode(status), wall, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""
MAXRSS_PER_MIB = 1 << (20 if sys.platform == "darwin" else 10)


@dataclass(frozen=True)
class Usage:
    wall: float
    cpu: float
    peak_mib: float
    # The size of the database that it left, as a multiple of the feed's.
    stored: float = 0


def measure(command: Sequence[str], output: Path, worst_status: int) -> Usage:
    """Run a command with its standard output in a file. Raise RuntimeError if it fails."""
    launch = [sys.executable, "-I", "-S", "-c", LAUNCHER, str(output), *command]
    done = subprocess.run(launch, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{command[0]} could not be started:\n{done.stderr}")
    status, wall, cpu, peak = map(float, done.stdout.split())
    if not 0 <= status <= worst_status:
        raise RuntimeError(f"exit status {status:.0f}:\n{done.stderr}")
    return Usage(wall, cpu, peak / MAXRSS_PER_MIB)


def median(usages: Sequence[Usage]) -> Usage:
    """The median times, the highest peak, and the largest database."""
    wall, cpu = statistics.median(it.wall for it in usages), statistics.median(it.cpu for it in usages)
    return Usage(wall, cpu, max(it.peak_mib for it in usages), max(it.stored for it in usages))

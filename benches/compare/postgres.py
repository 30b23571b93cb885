"""A private PostgreSQL on loopback, and the CPU time that its processes have used."""

import os
import pwd
import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from .servers import Process, free_port, running, stat_fields

# The cases measure CPU time, so waiting for the disk would only make them longer.
SETTINGS = ("listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off")
# A developer's PGHOST or PGDATA must not point these programs at another database.
ENVIRONMENT = {"LC_ALL": "C", "PATH": "/usr/bin:/bin"}


@dataclass(frozen=True)
class Postgres:
    process: Process
    url: str

    def cpu(self) -> float:
        """Seconds used by the server and by all its children, whether they still run or have ended."""
        self.process.check()
        pid = self.process.popen.pid
        while True:
            before = stat_fields(pid)
            ticks = sum(map(int, before[11:15]))
            for path in Path("/proc").glob("[0-9]*"):
                with suppress(OSError):
                    if int((fields := stat_fields(int(path.name)))[1]) == pid:
                        ticks += int(fields[11]) + int(fields[12])
            # A child's time moves to its parent when it ends, so it may have been missed: count again.
            if stat_fields(pid)[13:15] == before[13:15]:
                return ticks / os.sysconf("SC_CLK_TCK")


def programs() -> Path:
    # Debian keeps the server's programs off the PATH, in a folder for each version.
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    if not (initdb := shutil.which("initdb") or (debian and debian[-1])):
        raise RuntimeError("there is no initdb: run `scripts/install postgres`")
    return Path(initdb).resolve().parent


@contextmanager
def postgres() -> Iterator[Postgres]:
    """Start a server with an empty database."""
    # PostgreSQL refuses to run as root.
    owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
    # The system's temporary folder, since that user may not be able to reach the repository.
    with tempfile.TemporaryDirectory(prefix="compare-postgres-") as name:
        folder, tools, port = Path(name), programs(), free_port()
        if owner:
            os.chown(folder, owner.pw_uid, owner.pw_gid)
        init = "--pgdata=data --username=feedmill --auth=trust --encoding=UTF8 --no-locale --no-sync"
        with running([tools / "initdb", *init.split()], folder, owner=owner, env=ENVIRONMENT) as initdb:
            if initdb.popen.wait():
                raise RuntimeError(f"initdb failed:\n{initdb.log.read_text()[-2000:]}")
        serve = [str(tools / "postgres"), "-D", "data", "-p", str(port), *(f"--{it}" for it in SETTINGS)]
        # SIGQUIT is PostgreSQL's immediate shutdown, which also ends its children.
        with running(serve, folder, stop=signal.SIGQUIT, owner=owner, env=ENVIRONMENT) as process:
            process.wait_until(lambda: "ready to accept connections" in process.log.read_text())
            yield Postgres(process, f"postgres://feedmill@127.0.0.1:{port}/postgres")

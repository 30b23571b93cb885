"""nginx, Redis and a DNS server on loopback, and what a process has used."""

import os
import pwd
import shutil
import signal
import socket
import socketserver
import ssl
import subprocess
import threading
import time
import urllib.request
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

# What scripts/install must provide for these servers and their clients.
NEEDS = ("nginx", "redis", "roots")
ADDRESSES = [f"127.0.0.{number}" for number in range(1, 33)]
DOMAIN = "feeds.test"
EPISODES = 10
ECHO_MODULE = "/usr/lib/nginx/modules/ngx_http_echo_module.so"

NGINX = """
load_module {echo};
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
    log_format status $status;
    access_log access.log status buffer=64k flush=50ms;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    scgi_temp_path temp; uwsgi_temp_path temp;
    ssl_certificate cert.pem; ssl_certificate_key key.pem;
    ssl_protocols TLSv1.3; ssl_ecdh_curve X25519; ssl_session_timeout 1h;
    keepalive_requests 1000000000;
    {settings}
    server {{
        {listen}
        root .;
        {locations}
        location /feeds/ {{ try_files /feed.xml =404; }}
    }}
}}
"""


def stat_fields(pid: int) -> list[str]:
    """The fields that follow the process's name, which may itself hold spaces and any bytes."""
    return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()


@dataclass(frozen=True)
class Process:
    popen: subprocess.Popen[bytes]
    log: Path

    def check(self) -> None:
        if self.popen.poll() is not None:
            raise RuntimeError(f"{self.log.stem} ended:\n{self.log.read_text()[-2000:]}")

    def cpu(self) -> float:
        """Seconds in user and kernel mode, of all threads."""
        self.check()
        fields = stat_fields(self.popen.pid)
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_mib(self) -> float:
        self.check()
        return int(Path(f"/proc/{self.popen.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

    def wait_until(self, is_so: Callable[[], bool]) -> None:
        deadline = time.monotonic() + 60
        while not is_so():
            self.check()
            if time.monotonic() > deadline:
                raise RuntimeError(f"{self.log.stem} did not start")
            time.sleep(0.05)


@contextmanager
def running(
    command: Sequence[str | Path],
    folder: Path,
    *,
    stop: signal.Signals = signal.SIGTERM,
    owner: pwd.struct_passwd | None = None,
    env: Mapping[str, str] | None = None,
) -> Iterator[Process]:
    log = folder / f"{Path(command[0]).name}.log"
    with log.open("wb") as output:
        popen = subprocess.Popen(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=env,
            user=owner.pw_uid if owner else None,
            group=owner.pw_gid if owner else None,
            extra_groups=[] if owner else None,
        )
    try:
        yield Process(popen, log)
    finally:
        popen.send_signal(stop)
        popen.wait()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@dataclass(frozen=True)
class Nginx:
    folder: Path
    port: int

    @property
    def ca_file(self) -> Path:
        return self.folder / "ca.pem"

    def podcasts(self, count: int) -> list[str]:
        """URLs of the podcast, spread evenly over the addresses."""
        return [f"https://{ADDRESSES[no % len(ADDRESSES)]}:{self.port}/feeds/{no}" for no in range(count)]

    def etag(self) -> str:
        https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.ca_file))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), https)
        with opener.open(f"https://127.0.0.1:{self.port}/feed.xml") as reply:
            return str(reply.headers["ETag"])

    def mark(self) -> int:
        return (self.folder / "access.log").stat().st_size

    def not_modified(self, start: int, end: int) -> int:
        """Count the replies between two marks, which must all be 304s."""
        statuses = Counter((self.folder / "access.log").read_bytes()[start:end].split())
        if set(statuses) != {b"304"}:
            raise RuntimeError(f"wrong answer: nginx sent {dict(statuses)}")
        return statuses.total()


def certify(folder: Path) -> None:
    """Make a root certificate, and one that it signs for all of nginx's names and addresses."""
    names = ",".join([f"DNS:*.{DOMAIN}", *(f"IP:{address}" for address in ADDRESSES)])
    for arguments in (
        "-subj /CN=root -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
        "-subj /CN=feeds -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key "
        f"-addext basicConstraints=CA:FALSE -addext subjectAltName={names}",
    ):
        create = f"openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 {arguments}"
        subprocess.run(create.split(), cwd=folder, check=True, capture_output=True)


@contextmanager
def nginx(
    folder: Path, settings: str = "", locations: str = "", *, certified_like: Nginx | None = None
) -> Iterator[Nginx]:
    """Serve one podcast at every path under /feeds/."""
    if certified_like:
        for path in certified_like.folder.glob("*.pem"):
            shutil.copy(path, folder)
    else:
        certify(folder)
    items = "".join(
        f"<item><guid>{number}</guid><title>Episode {number}</title></item>" for number in range(EPISODES)
    )
    (folder / "feed.xml").write_text(f"<rss><channel><title>Podcast</title>{items}</channel></rss>")
    port = free_port()
    listen = " ".join(f"listen {address}:{port} ssl backlog=4096;" for address in ADDRESSES)
    config = NGINX.format(echo=ECHO_MODULE, settings=settings, listen=listen, locations=locations)
    (folder / "nginx.conf").write_text(config)
    # Debian keeps it off an ordinary user's PATH.
    with running(["/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"], folder) as process:
        process.wait_until((folder / "nginx.pid").exists)
        yield Nginx(folder, port)


@dataclass(frozen=True)
class Redis:
    process: Process
    port: int

    def ask(self, *command: str) -> list[str]:
        cli = ["redis-cli", "-p", str(self.port), "--raw", *command]
        return subprocess.run(cli, check=True, capture_output=True, text=True).stdout.splitlines()


@contextmanager
def redis(folder: Path) -> Iterator[Redis]:
    port = free_port()
    with running(
        ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""], folder
    ) as process:
        process.wait_until(lambda: "Ready to accept" in process.log.read_text())
        yield Redis(process, port)


class AnswerLoopback(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        query, channel = self.request
        end = query.index(0, 12) + 5
        is_ipv4 = query[end - 3] == 1
        head = query[:2] + bytes([0x81, 0x80, 0, 1, 0, is_ipv4, 0, 0, 0, 0])
        answer = bytes([0xC0, 12, 0, 1, 0, 1, 0, 0, 1, 44, 0, 4, 127, 0, 0, 1]) if is_ipv4 else b""
        channel.sendto(head + query[12:end] + answer, self.client_address)


@contextmanager
def dns() -> Iterator[int]:
    """Yield the port of a server that says of every name that it is 127.0.0.1 for five minutes."""
    with socketserver.UDPServer(("127.0.0.1", 0), AnswerLoopback) as server:
        server.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()

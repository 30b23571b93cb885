"""The image's final stage at work. scripts/check-image runs this in a network of its own."""

import json
import ssl
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

from benches.compare.servers import DOMAIN, certify

from .checks import Failure, attempt, conclude, expect, output, process_status, run, wait_until
from .container import Container
from .dockerfile import final_stage
from .shop import RECORDS, Shop

HOSTS = f"127.0.0.1 shop.{DOMAIN} redis\n"
URL = f"https://shop.{DOMAIN}/shop.csv"
ALLOW = "FEEDMILL_FETCH_ALLOW_NETWORKS=127.0.0.0/8"
KERNEL_MOUNTS = ("/proc", "/sys", "/dev")
DAEMON = (ALLOW, "FEEDMILL_SINK_URL=redis://redis")


class Files(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def servers(folder: Path) -> Iterator[None]:
    """Redis, and the folder's files over TLS, on their usual ports."""
    run("ip", "link", "set", "lo", "up")
    certify(folder)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    web = ThreadingHTTPServer(("127.0.0.1", 443), partial(Files, directory=str(folder)))
    web.socket = tls.wrap_socket(web.socket, server_side=True)
    threading.Thread(target=web.serve_forever, daemon=True).start()
    with subprocess.Popen(["redis-server", "--save", ""], cwd=folder, stdout=subprocess.DEVNULL) as redis:
        try:
            wait_until("Redis starts", lambda: attempt("redis-cli", "PING").returncode == 0)
            yield
        finally:
            redis.terminate()


def check_scan(container: Container, authority: Path) -> None:
    scan = partial(container.once, "scan", URL, "--id", "once", "--ignore", "padding", env=[ALLOW])
    error = scan().stderr
    expect("a certificate from an unknown authority is refused", "error: tls" in error or error)
    roots = container.root / "etc/ssl/certs/ca-certificates.crt"
    expect("the image has CA roots", "BEGIN CERTIFICATE" in roots.read_text())
    roots.write_text(roots.read_text() + authority.read_text())

    changes = [json.loads(line)["op"] for line in output(scan()).splitlines()]
    expect("once those include it, a scan prints every record", changes, ["added"] * RECORDS)
    expect("a second container finds the snapshot in the volume", output(scan()), "")
    health = container.stage.healthcheck
    expect("the health check runs the entry point", health[:1], container.stage.entrypoint)
    expect("it fails without a daemon", container.once(*health[1:]).returncode, 1)


def check_confinement(container: Container) -> None:
    uid, capabilities = process_status(container.proc("status"), "Uid", "CapEff")
    expect("the daemon is not root, and has no capability", [uid != "0", capabilities], [True, "0" * 16])
    expect("the image names its user", f":x:{uid}:" in (container.root / "etc/passwd").read_text())
    mounts = [line.split() for line in container.proc("mounts").splitlines()]
    writable = [it[1] for it in mounts if it[3].startswith("rw") and not it[1].startswith(KERNEL_MOUNTS)]
    expect("only /data is writable", writable, ["/data"])


@contextmanager
def daemon(container: Container, log: Path) -> Iterator[None]:
    with container.started(log, DAEMON) as process:

        def is_healthy() -> bool:
            if process.poll() is not None:
                raise Failure(f"the daemon exited with {process.returncode}")
            return container.exec(*container.stage.healthcheck).returncode == 0

        wait_until("the daemon passes its health check", is_healthy)
        yield
        container.signal("TERM")
        # An engine kills it after this long.
        wait_until("SIGTERM stops it", lambda: process.poll() is not None, 10)
        expect("the stop is clean", process.returncode, 0)


def check_daemon(container: Container, shop: Shop, log: Path) -> None:
    output(container.once("tokens", "add", "admin", "--role", "admin"))
    with daemon(container, log):
        check_confinement(container)
        output(container.exec("feedmill", "feeds", "add", "shop", URL, "--every=1s", "--ignore=padding"))
        shop.expect_delivered("after `feeds add`")
    shop.publish()
    with daemon(container, log):
        shop.expect_delivered("in a new container")
    lines = log.read_text().splitlines()
    expect("the log is JSON", [line for line in lines if not line.startswith("{")], [])
    expect("it has no warning or error", {json.loads(line)["level"] for line in lines}, {"INFO"})


def check(folder: Path, image: Path) -> None:
    stage = final_stage(Path("deploy/Dockerfile"))
    with TemporaryDirectory(prefix="check-image-", dir=folder) as name, servers(scratch := Path(name)):
        container = Container(scratch / "bundle", stage, image, HOSTS)
        shop, log = Shop(scratch / "shop.csv"), scratch / "daemon.log"
        shop.publish()
        log.touch()
        try:
            check_scan(container, scratch / "ca.pem")
            check_daemon(container, shop, log)
        except Failure:
            print(log.read_text()[-6000:], file=sys.stderr)
            raise


if __name__ == "__main__":
    conclude(check)

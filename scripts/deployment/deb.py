"""The life of the .deb under a booted systemd. scripts/check-deb runs this."""

import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from .checks import Failure, conclude, expect, process_status, run, wait_until
from .machine import Machine, booted, bootstrap
from .shop import RECORDS, Shop

CONFIG = "/etc/feedmill/feedmill.toml"
LINK = "/etc/feedmill/console-link"
DATABASE = "/var/lib/feedmill/feedmill.db"
ADMIN = "http://127.0.0.1:9464"
FEED = """
[[feeds]]
id = "{0}"
url = "http://127.0.0.1:8080/{0}.csv"
every = "1s"
ignore = ["padding"]
"""


@dataclass(frozen=True)
class Service:
    machine: Machine

    @property
    def config(self) -> Path:
        return self.machine.root / CONFIG.lstrip("/")

    def show(self, name: str) -> str:
        return self.machine.sh(f"systemctl show --value --property={name} feedmill")

    def feedmill(self, arguments: str) -> str:
        return self.machine.sh(f"runuser -u feedmill -- feedmill {arguments} -c {CONFIG}")

    def has_logged(self, words: str) -> bool:
        return words in self.machine.sh("journalctl --unit=feedmill --output=cat")

    def allow_loopback(self) -> None:
        allowed = '\n[fetch]\nallow_networks = ["127.0.0.0/8"]\n'
        self.config.write_text(self.config.read_text().replace("\n[fetch]\n", allowed))

    def add_shop(self, name: str) -> Shop:
        shop = Shop(self.machine.root / f"srv/{name}.csv", self.machine.enter)
        shop.publish()
        self.config.write_text(self.config.read_text() + FEED.format(name))
        return shop

    def version(self) -> str:
        """That of the running daemon's program, which an upgrade may have replaced on disk."""
        return self.machine.sh(f"/proc/{self.show('MainPID')}/exe --version")

    def wait_for_restart(self, what: str, pid: str, seconds: float = 90) -> None:
        wait_until(
            what,
            lambda: self.show("MainPID") not in (pid, "0") and self.show("SubState") == "running",
            seconds,
        )


def check_install(machine: Machine, service: Service) -> None:
    machine.sh("apt-get install -y /root/new.deb")
    expect("a first install starts nothing", service.show("ActiveState"), "inactive")
    expect("only root reads the console's link", machine.sh(f"stat -c '%U %a' {LINK}"), "root 600")
    expect("others cannot read the config", not machine.succeeds(f"runuser -u nobody -- cat {CONFIG}"))


def check_start(machine: Machine, service: Service) -> Shop:
    service.allow_loopback()
    shop = service.add_shop("shop")
    # With no pause between them, this fails if the daemon says too soon that it is ready.
    machine.sh(f"systemctl enable --now feedmill; busybox wget -qO- {ADMIN}/healthz")
    expect(
        "the daemon says that it is ready",
        [service.show("Type"), service.show("SubState")],
        ["notify", "running"],
    )
    status = machine.sh(f"cat /proc/{service.show('MainPID')}/status")
    expect(
        "it runs as its own user, with a system call filter and no capability",
        process_status(status, "Uid", "NoNewPrivs", "Seccomp", "CapBnd"),
        [machine.sh("id -u feedmill"), "1", "2", "0" * 16],
    )
    shop.expect_delivered("after the start")
    token = machine.sh(f"cat {LINK}").partition("#token=")[2]
    feed = machine.sh(f"busybox wget -qO- --header 'Authorization: Bearer {token}' {ADMIN}/api/v1/feeds/shop")
    expect("the link's token opens the API", json.loads(feed)["records"], RECORDS)
    return shop


def check_reload(machine: Machine, service: Service) -> None:
    pid = service.show("MainPID")
    added = service.add_shop("added")
    machine.sh("systemctl reload feedmill")
    added.expect_delivered("after a reload that adds a feed")

    good = service.config.read_text()
    service.config.write_text(good + 'evry = "1h"\n')
    expect("a reload of a wrong config fails", not machine.succeeds("systemctl reload feedmill"))
    wait_until("the journal names the mistake", lambda: service.has_logged("evry"))
    added.publish()
    added.expect_delivered("after that reload")
    service.config.write_text(good)
    expect("neither reload restarts the daemon", service.show("MainPID"), pid)


def leave_waiting(machine: Machine, service: Service, shop: Shop) -> None:
    """Stops Redis, and has the daemon commit a new edition that it cannot deliver."""

    def version() -> object:
        return json.loads(service.feedmill(f"status {shop.file.stem}"))["version"]

    before = version()
    machine.sh("systemctl stop redis-server")
    shop.publish()
    wait_until("a scan is stored while Redis is down", lambda: version() != before)


def check_kill(machine: Machine, service: Service, shop: Shop) -> None:
    leave_waiting(machine, service, shop)
    pid = service.show("MainPID")
    machine.sh(f"kill -KILL {pid}")
    service.wait_for_restart("systemd restarts a killed daemon, with Redis still down", pid)
    machine.sh("systemctl start redis-server")
    shop.expect_delivered("after a kill with messages waiting")

    pid = service.show("MainPID")
    shop.publish()
    # A file that is open in the spool means that the new edition is being downloaded or read.
    spooling = f"ls -l /proc/{pid}/fd 2>/dev/null | grep -q /var/tmp/"
    machine.sh(f"timeout 60 sh -c 'until {spooling}; do :; done'; kill -KILL {pid}")
    service.wait_for_restart("systemd restarts a daemon that is killed in a scan", pid)
    shop.expect_delivered("after a kill in a scan")


def check_watchdog(machine: Machine, service: Service, shop: Shop) -> None:
    pid, fed = service.show("MainPID"), service.show("WatchdogTimestampMonotonic")
    environment = machine.sh(f"cat /proc/{pid}/environ").split("\0")
    period = int(dict(entry.split("=", 1) for entry in environment if entry).get("WATCHDOG_USEC", 0)) / 1e6
    expect("the unit has a watchdog", period > 0)
    wait_until("the daemon feeds it", lambda: service.show("WatchdogTimestampMonotonic") != fed, period)
    expect("it has not restarted meanwhile", service.show("MainPID"), pid)

    machine.sh(f"kill -STOP {pid}")
    shop.publish()
    service.wait_for_restart("systemd restarts a frozen daemon", pid, period + 90)
    expect("the watchdog was the cause", service.has_logged("Failed with result 'watchdog'"))
    shop.expect_delivered("after the watchdog")


def check_removal(machine: Machine, service: Service, shop: Shop) -> None:
    machine.sh("systemctl stop feedmill")
    expect("a stop is clean", [service.show("Result"), service.show("ExecMainStatus")], ["success", "0"])
    machine.sh("systemctl start feedmill")

    pid, config = service.show("MainPID"), service.config.read_text()
    machine.sh("apt-get remove -y feedmill")
    expect("removal stops the daemon", not machine.succeeds(f"kill -0 {pid}"))
    expect("it leaves no unit", machine.sh("find /etc/systemd /usr/lib/systemd -name 'feedmill*'"), "")
    expect("it keeps the config", service.config.read_text(), config)

    machine.sh("apt-get purge -y feedmill")
    expect("a purge deletes the config and the link", not service.config.parent.exists())
    expect("it keeps the database", machine.succeeds(f"test -s {DATABASE}"))

    said = machine.sh("apt-get install -y /root/new.deb")
    expect("an install over that database says how to get a link", "feedmill tokens add" in said)
    service.config.write_text(config)
    shop.publish()
    machine.sh("systemctl start feedmill")
    shop.expect_delivered("after that install")


def check_upgrade(machine: Machine, service: Service, versions: list[str]) -> None:
    machine.sh("apt-get purge -y feedmill; rm -r /var/lib/feedmill; userdel feedmill; redis-cli FLUSHALL")
    machine.sh("apt-get install -y /root/old.deb")
    service.allow_loopback()
    shop = service.add_shop("upgraded")
    machine.sh("systemctl enable --now feedmill")
    expect("the old release runs", service.version(), f"feedmill {versions[0]}")
    shop.expect_delivered("before the upgrade")
    leave_waiting(machine, service, shop)

    config = service.config.read_text()
    machine.sh("apt-get install -y -o Dpkg::Options::=--force-confold /root/new.deb")
    expect("the upgrade restarts the daemon as the new one", service.version(), f"feedmill {versions[1]}")
    expect("it keeps the config", service.config.read_text(), config)
    expect("the unit stays enabled", service.show("UnitFileState"), "enabled")
    machine.sh("systemctl start redis-server")
    shop.expect_delivered("after an upgrade with messages waiting")
    shop.publish()
    shop.expect_delivered("after the next edition")
    expect("the daemon has needed no second start", service.show("NRestarts"), "0")


def check(folder: Path, old: Path, new: Path) -> None:
    versions = [run("dpkg-deb", "--field", package, "Version") for package in (old, new)]
    run("dpkg", "--compare-versions", versions[0], "lt", versions[1])
    with TemporaryDirectory(dir=folder) as scratch:
        root = Path(scratch) / "root"
        bootstrap(root, folder / "packages")
        shutil.copy(old, root / "root/old.deb")
        shutil.copy(new, root / "root/new.deb")
        with booted(root) as machine:
            service = Service(machine)
            machine.sh("systemd-run --unit=shop busybox httpd -f -p 127.0.0.1:8080 -h /srv")
            try:
                check_install(machine, service)
                shop = check_start(machine, service)
                check_reload(machine, service)
                check_kill(machine, service, shop)
                check_watchdog(machine, service, shop)
                check_removal(machine, service, shop)
                check_upgrade(machine, service, versions)
            except Failure:
                print(machine.attempt("journalctl --unit=feedmill --lines=60").stdout, file=sys.stderr)
                raise


if __name__ == "__main__":
    conclude(check)

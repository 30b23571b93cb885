"""A Dockerfile's final stage under runc, as an engine would run it with --read-only and --cap-drop ALL."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .checks import attempt, run
from .dockerfile import Stage

# Where the Dockerfile's first stage has scripts/image-root put its folder.
BUILT = "/image"


class Container:
    """It shares this process's network. Its volumes last from one run to the next."""

    def __init__(self, bundle: Path, stage: Stage, image: Path, hosts: str) -> None:
        self.bundle, self.stage, self.root = bundle, stage, bundle / "rootfs"
        self.name = f"feedmill-check-{os.getpid()}"
        self.runc = ("runc", "--root", str(bundle / "state"))
        self.root.mkdir(parents=True)
        self.root.chmod(0o755)
        for copy in stage.copies:
            target = self.root / copy.target.lstrip("/")
            shutil.copytree(image / Path(copy.source).relative_to(BUILT), target, symlinks=True)
            run("chown", "-hR", copy.owner, target)

        (bundle / "hosts").write_text(hosts)
        binds = [("/etc/hosts", bundle / "hosts", "ro")]
        for number, volume in enumerate(stage.volumes):
            # A new volume takes its owner and its contents from the image.
            run("cp", "-a", self.root / volume.lstrip("/"), bundle / f"volume-{number}")
            binds.append((volume, bundle / f"volume-{number}", "rw"))

        run("runc", "spec", "--bundle", bundle)
        self.spec = json.loads((bundle / "config.json").read_text())
        self.spec["root"]["readonly"] = True
        self.spec["mounts"] = [
            *(it for it in self.spec["mounts"] if it["destination"] not in ("/dev/shm", "/dev/mqueue")),
            *(
                {"destination": target, "type": "bind", "source": str(source), "options": ["bind", mode]}
                for target, source, mode in binds
            ),
        ]
        linux = self.spec["linux"]
        linux["namespaces"] = [it for it in linux["namespaces"] if it["type"] != "network"]
        uid, gid = map(int, stage.user.split(":"))
        # An engine does not lower the limit on open files, as runc's template does.
        del self.spec["process"]["rlimits"]
        self.spec["process"].update(
            terminal=False, user={"uid": uid, "gid": gid}, cwd=stage.workdir, capabilities={}
        )

    def command(self, arguments: Sequence[str], env: Sequence[str]) -> tuple[str, ...]:
        self.spec["process"].update(args=[*self.stage.entrypoint, *arguments], env=[*self.stage.env, *env])
        (self.bundle / "config.json").write_text(json.dumps(self.spec))
        return (*self.runc, "run", "--bundle", str(self.bundle), self.name)

    def once(self, *arguments: str, env: Sequence[str] = ()) -> subprocess.CompletedProcess[str]:
        try:
            return attempt(*self.command(arguments, env))
        finally:
            self.delete()

    @contextmanager
    def started(self, log: Path, env: Sequence[str]) -> Iterator[subprocess.Popen[bytes]]:
        command = self.command(self.stage.cmd, env)
        with log.open("a") as file:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        try:
            yield process
        finally:
            self.delete()
            process.wait()

    def exec(self, *command: str) -> subprocess.CompletedProcess[str]:
        return attempt(*self.runc, "exec", self.name, *command)

    def proc(self, file: str) -> str:
        pid = json.loads(run(*self.runc, "state", self.name))["pid"]
        return Path(f"/proc/{pid}/{file}").read_text()

    def signal(self, name: str) -> None:
        run(*self.runc, "kill", self.name, name)

    def delete(self) -> None:
        attempt(*self.runc, "delete", "--force", self.name)

"""The final stage of a Dockerfile, as far as deploy/Dockerfile uses the language."""

import json
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from .checks import Failure


@dataclass(frozen=True)
class Copy:
    source: str
    target: str
    owner: str


@dataclass
class Stage:
    copies: list[Copy] = field(default_factory=list)
    env: list[str] = field(default_factory=list)
    user: str = "0:0"
    workdir: str = "/"
    volumes: list[str] = field(default_factory=list)
    healthcheck: list[str] = field(default_factory=list)
    entrypoint: list[str] = field(default_factory=list)
    cmd: list[str] = field(default_factory=list)


def final_stage(dockerfile: Path) -> Stage:
    _, is_scratch, text = dockerfile.read_text().replace("\\\n", " ").rpartition("\nFROM scratch\n")
    if not is_scratch:
        raise Failure(f"no stage of {dockerfile} is FROM scratch")
    stage = Stage()
    for line in text.splitlines():
        word, _, rest = line.partition(" ")
        match word:
            case "" | "#" | "EXPOSE":
                pass
            case "COPY":
                *flags, source, target = rest.split()
                options = dict(flag.split("=") for flag in flags)
                stage.copies.append(Copy(source, target, options.get("--chown", "0:0")))
            case "ENV":
                stage.env += shlex.split(rest)
            case "USER":
                stage.user = rest
            case "WORKDIR":
                stage.workdir = rest
            case "VOLUME":
                stage.volumes += rest.split()
            case "HEALTHCHECK":
                stage.healthcheck = json.loads(rest.partition("CMD ")[2])
            case "ENTRYPOINT":
                stage.entrypoint = json.loads(rest)
            case "CMD":
                stage.cmd = json.loads(rest)
            case _:
                raise Failure(f"this check does not know the instruction: {line}")
    return stage

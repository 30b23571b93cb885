"""The app's side of Redis: one connection, and the messages in each sink's jobs."""

import base64
import json
import pickle
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .servers import redis

Message = dict[str, Any]

STREAM = "feedmill:events"
RESQUE_QUEUE = "resque:queue:default"


class Client:
    def __init__(self, port: int) -> None:
        self.port = port
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=600)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.replies = self.socket.makefile("rb")

    def ask(self, *command: str) -> Any:  # noqa: ANN401
        words = b"".join(b"$%d\r\n%b\r\n" % (len(word), word) for word in map(str.encode, command))
        self.socket.sendall(b"*%d\r\n%b" % (len(command), words))
        return self.reply()

    def reply(self) -> object:
        line = self.replies.readline()
        kind, text = line[:1], line[1:-2]
        if kind in b"-":
            raise RuntimeError(f"Redis failed: {text.decode()}")
        if kind in b"+:":
            return text
        if text == b"-1":
            return None
        return (
            self.replies.read(int(text) + 2)[:-2]
            if kind == b"$"
            else [self.reply() for _ in range(int(text))]
        )

    def send(self, *commands: Message) -> None:
        self.ask("RPUSH", "feedmill:commands", *map(json.dumps, commands))

    def take(self, sink: str) -> Iterator[Message]:
        """Yield the argument of each job, oldest first, and leave the queue empty."""
        match sink:
            case "stream":
                for _, (_, data) in self.ask("XRANGE", STREAM, "-", "+"):
                    yield json.loads(data)
                self.ask("DEL", STREAM)
            case "resque":
                yield from (json.loads(job)["args"][0] for job in self.pop("LPOP", RESQUE_QUEUE))
            case "sidekiq":
                yield from (json.loads(job)["args"][0] for job in self.pop("RPOP", "queue:default"))
            case "rq":
                for job in self.pop("LPOP", "rq:queue:default"):
                    yield pickle.loads(self.ask("HGET", f"rq:job:{job.decode()}", "data"))[2][0]
            case "bullmq":
                for job in self.pop("RPOP", "bull:default:wait"):
                    yield json.loads(self.ask("HGET", f"bull:default:{job.decode()}", "data"))
            case "laravel":
                yield from (json.loads(job)["data"] for job in self.pop("LPOP", "queues:default"))
            case _:
                for job in self.pop("RPOP", "celery"):
                    yield json.loads(base64.b64decode(json.loads(job)["body"]))[0][0]

    def pop(self, command: str, queue: str) -> Iterator[bytes]:
        while jobs := self.ask(command, queue, "100"):
            yield from jobs


@contextmanager
def own_redis(folder: Path) -> Iterator[Client]:
    """Start a Redis and connect to it. Each daemon needs its own, or it would take the other's commands."""
    with redis(folder) as server:
        client = Client(server.port)
        with client.socket, client.replies:
            yield client

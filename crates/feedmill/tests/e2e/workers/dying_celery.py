"""The Celery example, with a pool process that is killed as it starts on the first changes."""

import os
import signal
from pathlib import Path

from celery.signals import task_prerun
from celery_worker import app

app.conf.worker_lost_wait = 1


@task_prerun.connect
def die_once(args: list[dict[str, object]], **_: object) -> None:
    killed = Path(os.environ["KILLED_FILE"])
    if args[0]["type"] == "changes" and not killed.exists():
        killed.touch()
        os.kill(os.getpid(), signal.SIGKILL)

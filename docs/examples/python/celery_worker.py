"""For kind = "celery" and job = "feeds.apply". Run `celery -A celery_worker worker -Q feeds`."""

import os

import feed_records
from celery import Celery

app = Celery(broker=os.environ.get("REDIS_URL", "redis://127.0.0.1:6379"))

# With acks_late, Celery delivers a message again if the whole worker dies. If only the process that runs the
# task is killed, as when memory runs out, it does so only with reject_on_worker_lost.
app.task(
    feed_records.apply,
    name="feeds.apply",
    acks_late=True,
    reject_on_worker_lost=True,
    autoretry_for=(Exception,),
)

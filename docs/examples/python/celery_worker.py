"""For kind = "celery" and job = "feeds.apply". Run `celery -A celery_worker worker -Q feeds`."""

import os

import feed_records
from celery import Celery

app = Celery(broker=os.environ.get("REDIS_URL", "redis://127.0.0.1:6379"))

# With acks_late, Celery delivers a message again if its worker dies.
app.task(feed_records.apply, name="feeds.apply", acks_late=True, autoretry_for=(Exception,))

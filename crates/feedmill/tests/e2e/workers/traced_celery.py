"""A Celery app under OpenTelemetry's instrumentation, whose task prints the parent of its span."""

import os

from celery import Celery
from opentelemetry import trace
from opentelemetry.instrumentation.celery import CeleryInstrumentor
from opentelemetry.sdk.trace import TracerProvider

trace.set_tracer_provider(TracerProvider())
CeleryInstrumentor().instrument()
app = Celery(broker=os.environ["REDIS_URL"])


@app.task(name="feeds.apply")
def apply(message):
    parent = trace.get_current_span().parent
    print(f"{message['type']} is under {parent.trace_id:032x}-{parent.span_id:016x}")

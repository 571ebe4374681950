"""A placed job with no process, whose spool a test writes itself."""

import json
from base64 import b64encode

import numpy as np

from jobs.runs.models import Attempt, Replica
from jobs.telemetry import ingest


def replica_of(job, attempt=1, index=0):
    number = Attempt.objects.get_or_create(job=job, number=attempt, master_port=29500)[0]
    replica = Replica.objects.create(
        attempt=number, index=index, node=job.cluster.nodes.earliest("id"), cpus=1, memory_bytes=0
    )
    replica.spool.folder.mkdir(parents=True)
    return replica


def write(replica, text):
    with replica.spool.events.open("a") as file:
        file.write(text)
    for _ in range(100):
        if ingest.read_new_events([replica]):
            return
    raise RuntimeError("The events could not be stored.")


def event(replica, kind, **fields):
    write(replica, json.dumps({"type": kind, "time": 1.5, **fields}) + "\n")


def log(replica, steps, values, name="loss", source="track", run=""):
    steps = np.array(steps, "<i8")
    data = steps.tobytes() + np.full(len(steps), 1.5).tobytes() + np.full(len(steps), values, "<f8").tobytes()
    event(replica, "columns", series=[[source, run, name, b64encode(data).decode()]])

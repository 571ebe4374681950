"""What `/metrics` serves: the nodes, and the jobs that the scraping user may see."""

from collections import Counter
from collections.abc import Iterable

from django.db.models import Count, Q
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from jobs.accounts.models import User
from jobs.runs.models import PLACED_STATES, Job, State
from jobs.telemetry import news, nodes
from jobs.telemetry.models import Series

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# Prometheus keeps every label combination that it has ever seen.
MAX_METRICS_PER_JOB = 100


class _Gauges(Collector):
    def __init__(self) -> None:
        self._families: dict[str, GaugeMetricFamily] = {}

    def set(self, name: str, about: str, value: float | None, /, **labels: object) -> None:
        """An unavailable reading is left out, which to Prometheus is not zero."""
        if value is not None:
            family = self._families.setdefault(name, GaugeMetricFamily(f"runyard_{name}", about))
            family.add_sample(family.name, {key: str(text) for key, text in labels.items()}, value)

    def collect(self) -> Iterable[GaugeMetricFamily]:
        return self._families.values()


def exposition(user: User) -> bytes:
    gauges = _Gauges()
    for status in nodes.statuses(user):
        _add_node(gauges, status)
    jobs = Job.objects.visible_to(user)
    counts = dict(jobs.order_by().values_list("state").annotate(Count("id")))
    for state in State.values:
        gauges.set("jobs", "Jobs in each state.", counts.get(state, 0), state=state)
    _add_jobs(gauges, list(jobs.filter(state__in=PLACED_STATES).with_names()))
    return generate_latest(gauges)


def _add_node(gauges: _Gauges, status: nodes.NodeStatus) -> None:
    node = {"cluster": status.node.cluster.name, "node": status.node.name}
    gauges.set("node_cpus", "CPU slots.", status.node.cpus, **node)
    gauges.set("node_cpus_held", "CPU slots that jobs hold.", status.cpus_held, **node)
    gauges.set("node_memory_total_bytes", "Memory of the machine.", status.node.memory_bytes, **node)
    for name, value in status.readings.items():
        gauges.set(f"node_{name}", "Of the whole machine.", value, **node)
    for gpu in status.gpus:
        labels = {**node, "gpu": gpu.index, "uuid": gpu.uuid, "model": gpu.name}
        job = gpu.holder and gpu.holder.job
        gauges.set(
            "gpu_held", "1 while a job holds it.", bool(gpu.holder), **labels, job_id=job.pk if job else ""
        )
        gauges.set("gpu_memory_total_bytes", "Memory of the GPU.", gpu.memory_total_bytes or None, **labels)
        for name, value in gpu.readings.items():
            gauges.set(f"gpu_{name}", "The GPU's latest reading.", value, **labels)
        for instance, readings in gpu.instances.items():
            for name, value in readings.items():
                gauges.set(f"mig_{name}", "The MIG instance's latest reading.", value, **labels, mig=instance)


def _add_jobs(gauges: _Gauges, jobs: list[Job]) -> None:
    """The label is `job_id`, because Prometheus sets `job` itself."""
    for job in jobs:
        about = {"name": job.name, "owner": job.owner, "team": job.team, "state": job.state}
        gauges.set("job_info", "A job that holds resources.", 1, job_id=job.pk, **about)
    for job_id, progress in news.progress_of([job.pk for job in jobs]).items():
        gauges.set(
            "job_progress_ratio", "Steps done of all.", progress["step"] / progress["total"], job_id=job_id
        )
        gauges.set("job_remaining_seconds", "At the recent pace.", progress["seconds_left"], job_id=job_id)
    served: Counter[int] = Counter()
    found = Series.objects.filter(Q(is_latest=True) | Q(device="job"), job__in=jobs).order_by("attempt", "id")
    for series in {(each.job_id, each.replica, each.name, each.shown_as): each for each in found}.values():
        if series.device:
            place = {"job_id": series.job_id, "replica": series.replica}
            gauges.set(f"job_{series.name}", "The job's latest reading.", series.last_value, **place)
        elif served[series.job_id] < MAX_METRICS_PER_JOB:
            served[series.job_id] += 1
            gauges.set(
                "job_metric",
                "A metric's last value.",
                series.last,
                job_id=series.job_id,
                name=series.shown_as,
            )

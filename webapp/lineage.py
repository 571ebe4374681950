"""Where a model version came from. Read from its job each time, so it follows a job that still runs."""

from dataclasses import dataclass, field

from jobs.registry.models import ModelVersion
from jobs.runs.models import Job
from jobs.telemetry import curves


@dataclass(frozen=True)
class Lineage:
    job: Job | None = None
    commits: list[dict[str, object]] = field(default_factory=list)
    datasets: list[dict[str, object]] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)


def lineage_of(version: ModelVersion) -> Lineage:
    job = Job.objects.filter(pk=version.job_id).first() if version.job_id else None
    if job is None:
        return Lineage()
    code = job.resolved.get("code", {})
    own = {key: code[key] for key in ("repository", "upload", "commit", "dirty") if key in code}
    return Lineage(
        job,
        ([own] if "commit" in own else [])
        + [
            {"workspace": each["name"], "commit": each["commit"]}
            for each in job.resolved["workspaces"]
            if "commit" in each
        ],
        [{"name": each["name"], "version": each["version"]} for each in job.resolved["datasets"]],
        curves.last_values(job),
    )

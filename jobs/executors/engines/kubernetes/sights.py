"""What pods and Jobs say of their replicas. Pure."""

import re
from datetime import UTC, datetime, timedelta

from jobs.executors.engines.engine import Ending, Sight
from jobs.executors.engines.kubernetes.api import Json
from jobs.executors.engines.kubernetes.manifests import INIT_CONTAINER, JOB_CONTAINER, QUEUE_LABEL

_PULL_FAULTS = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_START_FAULTS = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
# The kubelet tries these again soon, and succeeds.
_PASSING = re.compile("pull QPS exceeded|failed to sync|context deadline exceeded|context canceled")
_NODE_IS_GONE = ("DeletionByTaintManager", "DeletionByPodGC")
# A pod that outstays its grace period by this much is on a node that does not answer.
_OVERSTAY = timedelta(minutes=1)
# Why either takes long is told only in events.
UNEXPLAINED = _NO_POD, _NOT_UP = (
    "Waiting for Kubernetes to make its pod.",
    "Waiting for its volumes and images on",
)
_DELETED = Ending("cancelled", "The job was deleted in Kubernetes.")


def of_pod(pod: Json) -> Sight:
    """A deleted pod does not say why, and gets its ending from `of_job`."""
    status, node = pod["status"], pod["spec"].get("nodeName", "")
    # Not those that a service mesh has added.
    listed = [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]
    containers = [each for each in listed if each["name"] in (INIT_CONTAINER, JOB_CONTAINER)]
    if fault := next(filter(None, map(_start_fault, containers)), None):
        return Sight(True, fault)
    deadline = pod["metadata"].get("deletionTimestamp")
    is_stuck = bool(deadline) and datetime.now(UTC) - datetime.fromisoformat(deadline) > _OVERSTAY
    ends = [end for each in containers if (end := each["state"].get("terminated")) and end["exitCode"]]
    own: Json = next((each for each in containers if each["name"] == JOB_CONTAINER), {})
    return Sight(
        gone=status.get("phase") in ("Succeeded", "Failed")
        or is_stuck
        or "terminated" in own.get("state", {}),
        ending=_ending(status, ends),
        waiting=_waiting(status, containers, node) if status.get("phase") == "Pending" else "",
        last_words=_last_words(ends[0]) if ends else "",
        image_digest=own.get("imageID", "").partition("@")[2],
    )


def of_job(job: Json | None, has_run: bool) -> Sight:
    """For a replica whose pod is deleted, or is not there."""
    if job is None or job["metadata"].get("deletionTimestamp"):
        return Sight(True, _DELETED)
    status, queue = job.get("status", {}), job["metadata"]["labels"].get(QUEUE_LABEL)
    if failure := _condition(status, "Failed") or _condition(status, "FailureTarget"):
        if failure.get("reason") == "PodFailurePolicy":
            return Sight(True, Ending("preempted", "Kubernetes evicted a pod of the job."))
        return Sight(True, Ending("cancelled", "A pod of the job was deleted in Kubernetes."))
    if job["spec"].get("suspend"):
        if has_run:
            return Sight(
                True, Ending("preempted", f"The job was suspended in {'Kueue' if queue else 'Kubernetes'}.")
            )
        return Sight(
            waiting=f"Waiting for Kueue to admit it from {queue}." if queue else "Its Job is suspended."
        )
    if _condition(status, "Complete"):
        return Sight(True)
    return Sight(waiting="" if has_run else _NO_POD)


def _start_fault(container: Json) -> Ending | None:
    waiting = container["state"].get("waiting", {})
    reason, message = waiting.get("reason"), waiting.get("message", "")[:1000]
    # An older kubelet does not say why it backs off, and its next try will.
    if _PASSING.search(message) or (reason == "ImagePullBackOff" and message.endswith('"')):
        return None
    if reason in _PULL_FAULTS:
        whose = "Runyard's image" if container["name"] == INIT_CONTAINER else "The image"
        return Ending(
            "setup", f"{whose} {container['image']} could not be pulled. {reason}: {message}", "image"
        )
    if reason in _START_FAULTS:
        return Ending("setup", f"The container could not be started. {reason}: {message}", "start")
    return None


def _ending(status: Json, ends: list[Json]) -> Ending | None:
    disruption = _condition(status, "DisruptionTarget")
    if disruption.get("reason") in _NODE_IS_GONE:
        return Ending("lost", f"Kubernetes gave up the pod's node. {disruption.get('message', '')}".strip())
    if disruption or status.get("reason") == "Evicted":
        said = status.get("message") or disruption.get("message", "")
        return Ending("preempted", f"Kubernetes evicted the pod. {said}".strip())
    if any(end.get("reason") == "OOMKilled" for end in ends):
        return Ending("out_of_memory", "Kubernetes says that the job passed its memory (OOMKilled).")
    if status.get("phase") == "Failed" and status.get("reason"):  # the kubelet did not admit it
        return Ending("lost", f"The node refused the pod. {status['reason']}: {status.get('message', '')}")
    return None


def _waiting(status: Json, containers: list[Json], node: str) -> str:
    if not node:
        unscheduled = _condition(status, "PodScheduled", "False")
        said = ": ".join(filter(None, (unscheduled.get("reason"), unscheduled.get("message"))))
        return f"Kubernetes has not placed it. {said}".strip()
    is_delivering = any("running" in each["state"] for each in containers)
    return "" if is_delivering else f"{_NOT_UP} {node}."


def _last_words(end: Json) -> str:
    line = end.get("message", "").strip().rpartition("\n")[2][:500].replace("\0", "")
    return line or f"Its container exited with code {end['exitCode']}."


def _condition(status: Json, kind: str, value: str = "True") -> Json:
    found = (each for each in status.get("conditions", []) if (each["type"], each["status"]) == (kind, value))
    return next(found, {})

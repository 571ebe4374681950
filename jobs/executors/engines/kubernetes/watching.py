"""One list call for each look, however many jobs there are.

Pods tell nearly all. Jobs tell of those that have none, and events why one is stuck, so these take turns.
"""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from jobs.executors.engines.engine import Ending, Sight, Unreachable
from jobs.executors.engines.gang import Gang
from jobs.executors.engines.kubernetes import sights
from jobs.executors.engines.kubernetes.api import Api, Denied, Json
from jobs.executors.engines.kubernetes.manifests import CLUSTER_LABEL, GANG_LABEL, INDEX

_EVENTS_SECONDS = 10
_TELLING_EVENTS = ("FailedCreate", "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")


class Watcher:
    def __init__(self, api: Api, tag: str) -> None:
        self._api, self._selector = api, f"{CLUSTER_LABEL}={tag}"
        # The last listing of pods, by gang and index, and the gangs that it was made for.
        self._pods: dict[str, dict[int, Json]] = {}
        self._listed_for: set[str] = set()
        self._pods_are_due = True
        self._jobs: dict[str, Json | None] = {}
        # Since when a gang waits for something that only an event would name, and that event's message.
        self._unexplained: dict[str, float] = {}
        self._warnings: dict[str, str] = {}
        self._events_at = 0.0

    def look(self, gangs: Sequence[Gang]) -> dict[str, list[Sight]]:
        names, now = {gang.name for gang in gangs}, time.monotonic()
        self._unexplained = {name: since for name, since in self._unexplained.items() if name in names}
        was_pods, self._pods_are_due = not self._pods_are_due, True
        if now - max(self._events_at, min(self._unexplained.values(), default=now)) > _EVENTS_SECONDS:
            self._events_at = now
            self._read_events()
            return {}
        if was_pods and any(gang.name in self._listed_for and self._needs_job(gang) for gang in gangs):
            jobs = {job["metadata"]["name"]: job for job in self._list("jobs", labelSelector=self._selector)}
            self._jobs = {name: jobs.get(name) for name in names}
            return {}
        # A Job is believed only beside pods that were listed after it, since one of them may explain it.
        self._read_pods(names)
        jobs_seen, self._jobs = self._jobs, {}
        known = (gang for gang in gangs if gang.name in jobs_seen or not self._needs_job(gang))
        return {gang.name: self._sights(gang, jobs_seen.get(gang.name)) for gang in known}

    def pod_name(self, gang: Gang, index: int) -> str | None:
        """Its phase is no guide, since that trails the job's start."""
        pods = self._list("pods", labelSelector=f"{GANG_LABEL}={gang.name}")
        own = (pod for pod in pods if _index(pod) == index and pod["status"].get("phase") != "Failed")
        return next((pod["metadata"]["name"] for pod in own), None)

    def _read_pods(self, names: set[str]) -> None:
        found: dict[str, dict[int, Json]] = defaultdict(dict)
        pods = self._list("pods", labelSelector=self._selector)
        for pod in sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"]):
            found[pod["metadata"]["labels"].get(GANG_LABEL)][_index(pod)] = pod
        self._pods, self._listed_for, self._pods_are_due = dict(found), names, False

    def _read_events(self) -> None:
        events = self._list("events", fieldSelector="type=Warning")
        self._warnings = {
            name: f"{event['reason']}: {event.get('message', '')[:1000]}"
            for event in sorted(events, key=lambda event: event.get("lastTimestamp") or "")
            for name in self._unexplained
            if event.get("reason") in _TELLING_EVENTS
            if f"{event['involvedObject'].get('name')}-".startswith(f"{name}-")
        }

    def _needs_job(self, gang: Gang) -> bool:
        pods = self._pods.get(gang.name, {})
        return len(pods) < gang.size or any(map(_is_deleted, pods.values()))

    def _sights(self, gang: Gang, job: Json | None) -> list[Sight]:
        pods, found = self._pods.get(gang.name, {}), []
        # Kubernetes deletes the others when one pod fails, and that one tells why.
        has_culprit = any(
            pod["status"].get("phase") == "Failed" and not _is_deleted(pod) for pod in pods.values()
        )
        for index in range(gang.size):
            pod = pods.get(index)
            sight = sights.of_pod(pod) if pod else Sight(gone=True)
            if not pod or (_is_deleted(pod) and not sight.ending):
                has_run = os.path.lexists(gang.spool(index).claim)
                told = Sight(True, Ending("stopped", "")) if has_culprit else sights.of_job(job, has_run)
                sight = replace(told, gone=told.gone and sight.gone)
            found.append(sight)
        if not any(each.waiting.startswith(sights.UNEXPLAINED) for each in found):
            self._unexplained.pop(gang.name, None)
            return found
        self._unexplained.setdefault(gang.name, time.monotonic())
        warning = self._warnings.get(gang.name, "")
        return [replace(each, waiting=each.waiting and f"{each.waiting} {warning}".strip()) for each in found]

    def _list(self, resource: str, **query: str) -> list[Json]:
        try:
            return self._api.ask("GET", self._api.path(resource), None, **query)["items"]
        except Denied as error:
            raise Unreachable(str(error)) from None


def _index(pod: Json) -> int:
    return int(pod["metadata"].get("annotations", {}).get(INDEX, -1))


def _is_deleted(pod: Json) -> bool:
    return "deletionTimestamp" in pod["metadata"]

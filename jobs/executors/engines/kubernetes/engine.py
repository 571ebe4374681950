import json
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from jobs.executors.engines import intake
from jobs.executors.engines.engine import Check, Full, Machine, Refused, Sight, Unreachable
from jobs.executors.engines.gang import Gang
from jobs.executors.engines.kubernetes import manifests, nodes, volumes
from jobs.executors.engines.kubernetes.api import Api, Denied, Json
from jobs.executors.engines.kubernetes.watching import Watcher
from jobs.executors.engines.settings import KubernetesSettings
from runyard.spec import documents
from training.supervisor.hosted import places
from training.supervisor.hosted.addresses import Address
from training.supervisor.launch import Launch
from training.supervisor.spool import publish

# By group and resource. deploy/kubernetes/rbac.yaml grants these.
PERMISSIONS = {
    ("batch", "jobs"): ("create", "get", "list", "delete"),
    ("", "pods"): ("list",),
    ("", "pods/portforward"): ("get", "create"),
    ("", "events"): ("list",),
    ("", "services"): ("create",),
    ("", "secrets"): ("create",),
    ("", "persistentvolumeclaims"): ("get",),
    ("networking.k8s.io", "networkpolicies"): ("create",),
}


class Kubernetes:
    title = "Kubernetes"

    def __init__(self, settings: KubernetesSettings, tag: str, home: Path) -> None:
        self.tag, self.poll_seconds = tag, settings.poll_seconds
        self._settings, self._home = settings, home
        self._api = Api(settings)
        self._watcher = Watcher(self._api, tag)

    def render(self, gang: Gang, launch: Launch) -> list[str]:
        return [documents.dump(manifests.without_secrets(each)) for each in self._objects(gang, launch)]

    def adapt(self, gang: Gang, launch: Launch) -> Launch:
        return volumes.as_in_pod(gang, launch)

    def submit(self, gang: Gang, launch: Launch) -> str:
        # The kubelet would make these for root.
        mirrors = launch.code.mirrors if launch.code else ""
        for folder in filter(None, (launch.results.source, launch.cache, mirrors)):
            os.makedirs(folder, exist_ok=True)
        for mount in launch.mounts:
            if not os.path.exists(mount.source):
                raise Refused(f"{mount.source}, to be mounted at {mount.target}, does not exist.")
        job, *others = self._objects(gang, launch)
        try:
            made = self._create(job) or self._api.ask("GET", self._api.path("jobs", gang.name))
            owner = {
                "apiVersion": "batch/v1",
                "kind": "Job",
                "name": gang.name,
                "uid": made["metadata"]["uid"],
            }
            for each in others:
                each["metadata"]["ownerReferences"] = [owner]
                self._create(each)
        except Denied as error:
            if "exceeded quota" in str(error) or error.reason == "Conflict":  # over a quota's own record
                raise Full(str(error)) from None
            raise
        return gang.name

    def look(self, gangs: Sequence[Gang]) -> dict[str, list[Sight]]:
        for gang in gangs:
            _introduce(gang)
        return self._watcher.look(gangs)

    def cancel(self, gang: Gang) -> None:
        try:
            self._api.ask("DELETE", self._api.path("jobs", gang.name), propagationPolicy="Background")
        except Denied as error:
            if error.reason != "NotFound":
                raise Unreachable(str(error)) from None

    def remove(self, gang: Gang) -> None:
        self.cancel(gang)  # the Job owns the rest

    def dial(self, gang: Gang, index: int, address: Address) -> socket.socket:
        try:
            if pod := self._watcher.pod_name(gang, index):
                return self._api.forward(pod, address.door_port)
        except Unreachable as error:
            raise ConnectionError(str(error)) from None
        raise ConnectionError("The replica has no running pod.")

    def machines(self) -> list[Machine]:
        return nodes.machines(self._api.ask("GET", "/api/v1/nodes")["items"])

    def check(self) -> list[Check]:
        try:
            version = self._api.ask("GET", "/version")["gitVersion"]
            return [Check("API server", "ok", version), self._check_permissions(), *self._check_claims()]
        except (Unreachable, Denied) as error:
            return [Check("API server", "failed", str(error))]

    def _check_permissions(self) -> Check:
        lacking, namespace = [], self._settings.namespace
        for (group, path), verbs in PERMISSIONS.items():
            resource, _, part = path.partition("/")
            for verb in verbs:
                asked = {"namespace": namespace, "group": group, "resource": resource, "subresource": part}
                review = {"spec": {"resourceAttributes": asked | {"verb": verb}}}
                answer = self._api.ask(
                    "POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review
                )
                lacking += [] if answer["status"]["allowed"] else [f"{verb} {path}"]
        if lacking:
            return Check("Permissions", "failed", f"In {namespace} it may not: {', '.join(lacking)}.")
        return Check("Permissions", "ok", f"All that it needs in {namespace}.")

    def _check_claims(self) -> Iterator[Check]:
        for name in dict.fromkeys([self._settings.claim, *self._settings.other_claims.values()]):
            try:
                claim = self._api.ask("GET", self._api.path("persistentvolumeclaims", name))
            except Denied as error:
                yield Check("Claim", "failed", str(error))
                continue
            if (phase := claim["status"].get("phase")) != "Bound":
                yield Check("Claim", "failed", f"{name} is {phase}, not bound to a volume.")
            elif name == self._settings.claim and "ReadWriteMany" not in claim["spec"]["accessModes"]:
                yield Check(
                    "Claim", "warning", f"{name} is not ReadWriteMany, so only one node can mount it."
                )
            else:
                yield Check("Claim", "ok", f"{name} is bound.")

    def _objects(self, gang: Gang, launch: Launch) -> list[Json]:
        return manifests.render(self._settings, self.tag, self._home, gang, launch)

    def _create(self, made: Json) -> Json | None:
        """None if an earlier try has made it."""
        try:
            return self._api.ask("POST", self._api.path(manifests.RESOURCES[made["kind"]]), made)
        except Denied as error:
            if error.reason != "AlreadyExists":
                raise
        return None


def _introduce(gang: Gang) -> None:
    """A pod that has ended has no name in the DNS, and a slow one would wait for it."""
    if gang.size > 1 and not (done := gang.folder / "introduced").exists():
        found = [intake.address_of(gang.spool(index)) for index in range(gang.size)]
        if addresses := all(found) and [each.address for each in found if each]:
            with suppress(OSError):
                for index in range(gang.size):
                    publish(gang.spool(index).folder / places.PEERS, json.dumps(addresses))
                done.touch()

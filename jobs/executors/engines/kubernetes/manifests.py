"""The objects of one attempt. Of the job's own text, only its name, image and mount points are in them."""

import math
import os
from dataclasses import replace
from pathlib import Path

from jobs.executors.engines.engine import LEAST_MEMORY
from jobs.executors.engines.gang import Gang
from jobs.executors.engines.kubernetes.api import Json
from jobs.executors.engines.kubernetes.volumes import Volumes
from jobs.executors.engines.settings import KubernetesOptions, KubernetesSettings
from training.supervisor.hosted import places
from training.supervisor.images import login, names
from training.supervisor.launch import DOOR_KEY, PEER_KEY, Image, Launch

CLUSTER_LABEL, GANG_LABEL = "runyard/cluster", "runyard/attempt"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
INDEX = "batch.kubernetes.io/job-completion-index"
INIT_CONTAINER, JOB_CONTAINER = "runyard", "job"
RESOURCES = {"Job": "jobs", "Service": "services", "NetworkPolicy": "networkpolicies", "Secret": "secrets"}
# After the job's own grace, for its outputs to be copied.
_EXTRA_GRACE_SECONDS = 30
# Should the server never come back to remove it.
_KEPT_SECONDS = 7 * 86400
_CONFINED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def render(settings: KubernetesSettings, tag: str, home: Path, gang: Gang, launch: Launch) -> list[Json]:
    """In the order of their making. No pod starts before the last, so none runs without its policy."""
    assert launch.hosting
    options = KubernetesOptions(**launch.hosting.options)
    own = {GANG_LABEL: gang.name}
    labels = {"app.kubernetes.io/managed-by": "runyard", CLUSTER_LABEL: tag, **own}

    def made(version: str, kind: str, name: str = gang.name, **body: object) -> Json:
        metadata = {"name": name, "namespace": settings.namespace, "labels": dict(labels)}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **body}

    pod = _pod(settings, options, Volumes(settings, home, gang, launch), gang, launch)
    template = {"metadata": _filled(labels=labels, annotations=options.annotations), "spec": pod}
    job = made("batch/v1", "Job", spec=_job(gang) | {"template": template})
    job["metadata"]["annotations"] = {"runyard/job-name": launch.name}
    if queue := options.queue or settings.queue:
        job["metadata"]["labels"][QUEUE_LABEL] = queue
        job["spec"]["suspend"] = True
    objects = [job]
    policy: Json = {"podSelector": {"matchLabels": own}, "policyTypes": ["Ingress"]}
    if gang.size > 1:
        policy["ingress"] = [{"from": [{"podSelector": {"matchLabels": own}}]}]
        service = {"clusterIP": "None", "selector": own, "publishNotReadyAddresses": True}
        objects.append(made("v1", "Service", spec=service))
    objects.append(made("networking.k8s.io/v1", "NetworkPolicy", spec=policy))
    secrets = launch.secrets
    if launch.image and login.PASSWORD in secrets.set_up:
        entry = {"auth": login.encoded(secrets.set_up[login.USERNAME], secrets.set_up[login.PASSWORD])}
        data = {".dockerconfigjson": login.auths(names.parse(launch.image.name), entry)}
        kind = "kubernetes.io/dockerconfigjson"
        objects.append(made("v1", "Secret", f"{gang.name}-pull", type=kind, immutable=True, stringData=data))
    # The job can read its container's files, so the logins go only to the init container.
    keys = {name: value for name, value in secrets.set_up.items() if name in (PEER_KEY, DOOR_KEY)}
    data = {"delivery": secrets.to_bytes().decode(), "job": replace(secrets, set_up=keys).to_bytes().decode()}
    return [*objects, made("v1", "Secret", immutable=True, stringData=data)]


def without_secrets(made: Json) -> Json:
    return (
        made | {"stringData": dict.fromkeys(made["stringData"], "(not shown)")}
        if "stringData" in made
        else made
    )


def _job(gang: Gang) -> Json:
    return {
        "completionMode": "Indexed",
        "completions": gang.size,
        "parallelism": gang.size,
        "backoffLimit": 0,  # retries are Runyard's
        # The Job then still tells of an eviction once the pod is gone.
        "podFailurePolicy": {
            "rules": [{"action": "FailJob", "onPodConditions": [{"type": "DisruptionTarget"}]}]
        },
        "ttlSecondsAfterFinished": _KEPT_SECONDS,
    }


def _pod(
    settings: KubernetesSettings, options: KubernetesOptions, volumes: Volumes, gang: Gang, launch: Launch
) -> Json:
    assert launch.hosting
    memory = launch.memory_bytes or LEAST_MEMORY
    size = {"cpu": str(max(1, launch.cpus)), "memory": str(memory)}
    devices = options.resources | (
        {options.gpu_resource: str(launch.hosting.gpus)} if launch.hosting.gpus else {}
    )
    fields = {
        places.INDEX_VARIABLE: f"metadata.annotations['{INDEX}']",
        places.NODE_VARIABLE: "spec.nodeName",
        places.ADDRESS_VARIABLE: "status.podIP",
    }
    place = [{"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}} for name, path in fields.items()]
    # CUDA images ask for every GPU, and NVIDIA's runtime would grant that.
    no_gpus = {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}
    common = {"securityContext": _CONFINED, "terminationMessagePolicy": "FallbackToLogsOnError"}
    ours = {"image": settings.image, "imagePullPolicy": "IfNotPresent"}
    init = {
        "name": INIT_CONTAINER,
        **ours,
        "command": [*places.ON_OWN_PYTHON, "deliver"],
        "env": [*place, no_gpus],
        "resources": {"limits": size},
        "volumeMounts": volumes.of_init_container(),
    }
    job = {
        "name": JOB_CONTAINER,
        **(_image(launch.image) if launch.image else ours),
        "command": [*(places.ON_LENT_PYTHON if launch.image else places.ON_OWN_PYTHON), "pod"],
        "env": place if launch.hosting.gpus else [*place, no_gpus],
        "resources": {"limits": size | devices},
        "volumeMounts": volumes.of_job(),
    }
    pulls = [
        *settings.pull_secrets,
        *([f"{gang.name}-pull"] if login.PASSWORD in launch.secrets.set_up else []),
    ]
    return {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": math.ceil(launch.grace_seconds) + _EXTRA_GRACE_SECONDS,
        # The files in the home are the server's user's.
        "securityContext": {
            "runAsUser": os.getuid(),
            "runAsGroup": os.getgid(),
            "runAsNonRoot": os.getuid() != 0,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        **_filled(
            subdomain=gang.name if gang.size > 1 else "",
            nodeSelector=options.node_selector,
            tolerations=[each.model_dump(exclude_none=True) for each in options.tolerations],
            priorityClassName=options.priority_class,
            runtimeClassName=options.runtime_class,
            imagePullSecrets=[{"name": name} for name in pulls],
        ),
        "initContainers": [init | common],
        "containers": [job | common],
        "volumes": volumes.volumes(gang.name, memory),
    }


def _image(image: Image) -> Json:
    """The registry is asked each time, since an image's being on a node gives no team a right to it."""
    name = names.parse(image.name)
    if name.registry == names.LOCAL:
        return {"image": str(name), "imagePullPolicy": "Never"}
    return {"image": str(name.pinned_to(image.digest)), "imagePullPolicy": "Always"}


def _filled(**values: object) -> Json:
    return {name: value for name, value in values.items() if value}

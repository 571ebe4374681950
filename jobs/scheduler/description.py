"""From a replica to its launch file."""

import posixpath
from dataclasses import replace
from pathlib import Path

from django.conf import settings
from django.core.exceptions import ObjectDoesNotExist
from django.utils.crypto import salted_hmac

from jobs import home
from jobs.accounts.permissions import check_still_member
from jobs.compute import exposure
from jobs.diagnosis import findings, verdicts
from jobs.runs import code, images, mounts
from jobs.runs.models import Replica
from jobs.secrets import injection
from runyard.errors import RunyardError
from runyard.spec import JobSpec
from runyard.spec.model import CODE_MOUNT
from training.catalog import RECIPES
from training.supervisor.launch import (
    CONTAINER,
    PEER_KEY,
    WAIT_FOR_EVER,
    Hosting,
    Launch,
    MetricSources,
    Mount,
    Peer,
    Requirements,
    Resumption,
)

# Trying again would fail again, while the job held its slots.
LASTING_FAULTS = (RunyardError, OSError, LookupError, ObjectDoesNotExist)
_LOOPBACK = "127.0.0.1"


def describe(replica: Replica) -> Launch:
    job = replica.job
    check_still_member(job.owner, job.team)
    spec = JobSpec.from_dict(job.spec)
    cache = home.current().cache(job.team_id)
    cache.mkdir(parents=True, exist_ok=True)
    secrets, notices = injection.for_launch(job.team, spec, job.resolved)
    job_code, git_login = code.for_launch(job, spec)
    secrets.set_up.update(git_login)
    image = images.for_launch(job, spec, replica.node, secrets)
    network = exposure.for_launch(replica.node, spec)
    if spec.ports and network.warning:
        notices = [*notices, network.warning]
    rolled_back = replica.attempt.number > 1 and verdicts.rollbacks_of(job) > 0
    launch = Launch(
        job=job.pk,
        name=job.name,
        attempt=replica.attempt.number,
        replica=replica.index,
        results=Mount(str(job.results.root), spec.results, writable=True, variable="RUNYARD_RESULTS"),
        workdir=spec.workdir or (job_code.target if job_code else "" if image else spec.results),
        cache=str(cache),
        master_port=replica.attempt.master_port,
        command=spec.command,
        script=spec.script,
        module=RECIPES[spec.recipe].module if spec.recipe else None,
        args=spec.args,
        params=job.resolved.get("params", {}),
        processes=job.resolved["processes"],
        cpus=replica.cpus,
        memory_bytes=replica.memory_bytes or None,
        gpus=replica.visible_gpus,
        mounts=mounts.folders(job),
        code=job_code,
        requirements=_requirements(spec, job.team_id),
        image=image,
        outputs=spec.outputs,
        metrics=MetricSources(**spec.metrics.model_dump()) if spec.metrics else MetricSources(),
        ports=spec.ports,
        own_network=network.own_network,
        outbound=network.outbound,
        hidden=[str(home.current().root), str(home.current().keys), str(Path.home())],
        env=spec.env | ({"RUNYARD_LR_SCALE": repr(verdicts.lr_scale_of(job))} if rolled_back else {}),
        patience=findings.policy_of(job).patience_seconds,
        secrets=secrets,
        notices=notices,
        isolation=CONTAINER if image else replica.node.isolation,
        max_runtime=spec.max_runtime_seconds,
        idle_timeout=spec.idle_timeout_seconds,
        grace_seconds=settings.RUNYARD_GRACE_SECONDS,
        used_runtime=job.used_runtime,
        fans_out=spec.run_on == "first",
        cores=replica.cores if settings.RUNYARD_LIMITS else [],
        resumption=_resumption(replica, spec, rolled_back),
        fence=str(replica.spool.fence),
        hosting=_hosting(replica) if replica.node.is_gateway else None,
    )
    return _among_peers(launch, replica, spec) if spec.replicas > 1 else launch


def _hosting(replica: Replica) -> Hosting:
    cluster = replica.job.cluster
    return Hosting(
        gpus=len(replica.gpus),
        options=replica.job.instance.options,
        open_ports=cluster.allows_open_ports,
        **{
            key: cluster.settings[key]
            for key in ("scratch", "insecure_registries")
            if key in cluster.settings
        },
    )


def _requirements(spec: JobSpec, team_id: int) -> Requirements | None:
    if not (spec.code and spec.code.requirements):
        return None
    path = posixpath.join(CODE_MOUNT, spec.code.requirements)
    return Requirements(path, str(home.current().environments(team_id)))


def _among_peers(launch: Launch, replica: Replica, spec: JobSpec) -> Launch:
    replicas = list(replica.attempt.replicas.select_related("node").order_by("index"))
    nodes = {each.node for each in replicas}
    on_one_machine = len(nodes) == 1 or all(node.is_on_loopback for node in nodes)
    peers = [
        Peer(_LOOPBACK if on_one_machine else each.node.address, each.peer_port or 0) for each in replicas
    ]
    key = salted_hmac("runyard.peers", str(replica.attempt_id), algorithm="sha256").hexdigest()
    launch.secrets.set_up[PEER_KEY] = key
    launch = replace(launch, replicas=len(peers), peers=peers, master_addr=peers[0].address, fans_out=True)
    if replica.index == 0:
        return launch
    # Ports lead to replica 0, and the quiet of another says nothing about the job.
    launch = replace(launch, ports=[], own_network=False, idle_timeout=None)
    return replace(launch, command=WAIT_FOR_EVER, args=[]) if spec.run_on == "first" else launch


def _resumption(replica: Replica, spec: JobSpec, rolled_back: bool) -> Resumption | None:
    if replica.attempt.number == 1 or (spec.preempt == "restartable" and not rolled_back):
        return None
    reported = replica.job.checkpoints.exclude(path__startswith="/")
    return Resumption(dict(reported.values_list("path", "step")))

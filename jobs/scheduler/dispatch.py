"""Hand replicas to their executor."""

import posixpath
import socket
from pathlib import Path

from django.conf import settings
from django.core.exceptions import ObjectDoesNotExist

from jobs import home
from jobs.accounts.permissions import check_still_member
from jobs.compute import exposure
from jobs.executors.base import Executor
from jobs.executors.local import LocalExecutor
from jobs.runs import code, images, mounts
from jobs.runs.models import Replica, State
from jobs.secrets import injection
from jobs.telemetry import store
from runyard.errors import RunyardError
from runyard.spec import JobSpec
from runyard.spec.model import CODE_MOUNT
from training.catalog import RECIPES
from training.supervisor.environments.store import prune
from training.supervisor.keeper import CONTAINER
from training.supervisor.launch import Launch, MetricSources, Mount, Requirements

EXECUTORS: dict[str, Executor] = {"local": LocalExecutor()}


def executor_of(replica: Replica) -> Executor:
    return EXECUTORS[replica.job.cluster.executor]


def launch(replica_id: int) -> None:
    """The executor starts a replica at most once, so this may be repeated and may race a kill."""
    replica = Replica.objects.live().filter(pk=replica_id, attempt__job__state=State.STARTING).first()
    if replica is None:
        return
    try:
        description = describe(replica)
    except (RunyardError, OSError, LookupError, ObjectDoesNotExist) as error:
        # Trying again would fail again, while the job held its slots.
        executor_of(replica).refuse(replica.spool, f"The job could not be set up: {error}")
    else:
        executor_of(replica).start(replica.spool, description)


def stop(replica: Replica) -> None:
    executor_of(replica).stop(replica.spool)


def door_of(replica: Replica) -> socket.socket:
    """A connection to the replica's supervisor; see `training.supervisor.door`. Raises OSError."""
    return executor_of(replica).door(replica.spool)


def clean_up(replica_id: int) -> None:
    replica = Replica.objects.uncleaned().filter(pk=replica_id).first()
    if replica is not None:
        executor_of(replica).cleanup(replica.spool)
        prune(home.current().environments(replica.job.team_id))
        replica.spool.events.unlink(missing_ok=True)  # all of it is in the database
        store.compact(replica)
        Replica.objects.filter(pk=replica_id).update(cleaned=True)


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
    return Launch(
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
        hidden=[str(home.current().root), str(Path.home())],
        env=spec.env,
        secrets=secrets,
        notices=notices,
        isolation=CONTAINER if image else replica.node.isolation,
        max_runtime=spec.max_runtime_seconds,
        idle_timeout=spec.idle_timeout_seconds,
        grace_seconds=settings.RUNYARD_GRACE_SECONDS,
    )


def _requirements(spec: JobSpec, team_id: int) -> Requirements | None:
    if not (spec.code and spec.code.requirements):
        return None
    path = posixpath.join(CODE_MOUNT, spec.code.requirements)
    return Requirements(path, str(home.current().environments(team_id)))

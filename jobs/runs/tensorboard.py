"""TensorBoard on a job's results. It is itself a job, since event files are whatever that job wrote."""

from contextlib import suppress

from jobs.accounts.models import User
from jobs.compute import exposure
from jobs.compute.models import Cluster, Node
from jobs.runs import actions
from jobs.runs.models import FINAL_STATES, Job, State
from runyard.errors import Conflict, SpecError
from runyard.spec import JobSpec

PORT = 6006
IDLE_TIMEOUT = "30m"
# They take no slot, so nothing else bounds them.
MAX_PER_USER = 3


def open_on(user: User, job: Job) -> Job:
    """The user's TensorBoard on this job, launched if there is none."""
    own = Job.objects.filter(owner=user, companion_of__isnull=False)
    live = list(own.exclude(state__in=[State.STOPPING, *FINAL_STATES]))
    if same := next((board for board in live if board.companion_of_id == job.pk), None):
        return same
    try:
        board = _submit(user, job)
    except SpecError as error:
        raise Conflict(f"TensorBoard cannot start. {_causes(error, job.cluster)}") from None
    for oldest in live[MAX_PER_USER - 1 :]:
        if oldest.is_managed_by(user):
            actions.kill(user, oldest)
    return board


def _submit(user: User, job: Job) -> Job:
    """On Runyard's own nodes if it can, since in an engine it would wait its turn."""
    nodes = Node.objects.serving().filter(is_gateway=False) if job.cluster.engine else []
    if own := next((node.cluster for node in nodes if node.takes_jobs), None):
        with suppress(SpecError):
            return actions.submit(user, _spec(job, own), companion_of=job)
    return actions.submit(user, _spec(job, job.cluster), companion_of=job)


def _causes(error: SpecError, cluster: Cluster) -> str:
    """The user wrote no spec, and so cannot leave its port out."""
    errors, network = dict(error.errors), exposure.on_cluster(cluster, in_image=False)
    if "ports" in errors and (refusal := exposure.refusal(cluster, network, "Download the results")):
        errors["ports"] = [refusal]
    return " ".join(message for messages in errors.values() for message in messages)


def _spec(job: Job, cluster: Cluster) -> JobSpec:
    return JobSpec.from_dict(
        {
            "name": f"tensorboard-{job.pk}",
            "team": job.team.name,
            "cluster": cluster.name,
            "inputs": [{"job": job.pk}],
            "command": f'exec tensorboard --logdir "$RUNYARD_INPUT" --host 127.0.0.1 --port {PORT}',
            "ports": [PORT],
            "idle_timeout": IDLE_TIMEOUT,
        }
    )

"""Let a user into a running job, for `job exec`."""

import re
import socket
from collections.abc import Sequence

from django.core.exceptions import PermissionDenied

from jobs.accounts import audit
from jobs.accounts.models import User
from jobs.runs.models import Job, State
from jobs.scheduler import dispatch
from runyard.errors import Conflict


def enter(user: User, job: Job, command: Sequence[str], index: int = 0) -> socket.socket:
    """A connection to the job's door, on which the caller then asks for the command."""
    if not job.can_be_entered_by(user):
        raise PermissionDenied(f"You may not run commands in job {job.pk}.")
    if job.companion_of_id:
        raise Conflict(f"Job {job.pk} only serves TensorBoard, and holds no slot for other work.")
    if job.has_ended:
        raise Conflict(f"Job {job.pk} has ended ({job.state}), so nothing can run in it.")
    if not 0 <= index < job.replica_count:
        raise Conflict(f"Job {job.pk} has no replica {index}. The last is {job.replica_count - 1}.")
    if job.state == State.PAUSED:
        raise Conflict(f"Job {job.pk} is paused. Resume it first.")
    replica = job.replica(index)
    if replica is None or job.state == State.QUEUED:
        raise Conflict(f"Job {job.pk} is still queued. Try again once it runs.")
    if job.state == State.STOPPING:
        raise Conflict(f"Job {job.pk} is stopping, so nothing more can run in it.")
    try:
        door = dispatch.door_of(replica)
    except OSError:
        if replica.node.is_gateway and not replica.node.is_online:
            raise Conflict(f"{job.cluster.engine} cannot be reached. {replica.node.warning}") from None
        if not replica.node.is_online:
            raise Conflict(f"The node {replica.node} of job {job.pk} is offline.") from None
        if job.state == State.STARTING:
            raise Conflict(f"Job {job.pk} is still starting. Try again once it runs.") from None
        raise Conflict(f"Job {job.pk} does not answer. It may just have ended.") from None
    audit.record(user, "job.exec", job, job.team, _describe(command))
    return door


def _describe(command: Sequence[str]) -> str:
    """Arguments often hold secrets, and so may a whole line that was given as the program."""
    if not command:
        return "a shell"
    return command[0] if re.fullmatch(r"[\w./+-]{1,100}", command[0]) else "a command"

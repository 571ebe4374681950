"""What an admin does with nodes."""

import secrets

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from jobs import hints
from jobs.accounts import audit
from jobs.accounts.models import User, digest, validate_name
from jobs.accounts.permissions import require_admin
from jobs.compute.actions import default_cluster, follow_hardware
from jobs.compute.models import Cluster, Node
from jobs.runs.models import Replica
from jobs.scheduler import losses
from runyard.errors import Conflict, SpecError

TOKEN_PREFIX = "ryn_"


@transaction.atomic
def add(user: User, name: str, cluster_name: str = "") -> tuple[Node, str]:
    """The node and its token, which is not kept. A cluster of a new name is made."""
    require_admin(user)
    for field, text in {"name": name, **({"cluster": cluster_name} if cluster_name else {})}.items():
        try:
            validate_name(text)
        except ValidationError as error:
            raise SpecError({field: error.messages}) from None
    if Node.objects.filter(name=name, removed_at=None).exists():
        raise SpecError({"name": f"There is a node {name} already."})
    cluster = Cluster.objects.get_or_create(name=cluster_name)[0] if cluster_name else default_cluster()
    if cluster.engine:
        raise SpecError({"cluster": f"The nodes of {cluster} are those of {cluster.engine}. Name another."})
    node = Node.objects.create(cluster=cluster, name=name, cpus=0, memory_bytes=0, built_in=False)
    audit.record(user, "node.add", node, detail=f"to {cluster}")
    return node, _issue_token(node)


@transaction.atomic
def replace_token(user: User, node: Node) -> str:
    """The old one stops working. Jobs go on, and are heard again once the node has the new one."""
    require_admin(user)
    if node.built_in:
        raise Conflict(f"{node} is the server's own machine, which needs no token.")
    audit.record(user, "node.token", node)
    return _issue_token(node)


@transaction.atomic
def set_drained(user: User, node: Node, drained: bool) -> None:
    """A drained node finishes its jobs and takes no more."""
    require_admin(user)
    if Node.objects.filter(pk=node.pk).exclude(drained=drained).update(drained=drained):
        audit.record(user, "node.drain" if drained else "node.undrain", node)
        hints.send_task(hints.SCHEDULE)
    node.drained = drained


@transaction.atomic
def remove(user: User, node: Node) -> None:
    """Revokes its token and gives up its jobs. The row stays for the history of those that ran there."""
    require_admin(user)
    replicas = list(Replica.objects.live().filter(node=node))
    if node.built_in and node.is_online:
        raise Conflict(f"{node} is the machine of a running `runyard-server up`. Drain it instead.")
    Node.objects.filter(pk=node.pk).update(removed_at=timezone.now(), token_digest="")
    for replica in replicas:
        losses.give_up(replica, f"An admin removed the node {node}.")
    follow_hardware(node.cluster)
    audit.record(user, "node.remove", node)


def with_token(token: str) -> Node | None:
    return Node.objects.filter(token_digest=digest(token), removed_at=None).select_related("cluster").first()


def _issue_token(node: Node) -> str:
    token = TOKEN_PREFIX + secrets.token_urlsafe(32)
    Node.objects.filter(pk=node.pk).update(token_digest=digest(token))
    return token

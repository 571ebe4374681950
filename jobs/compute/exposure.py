"""What a node can do to keep a job's ports behind sign-in."""

from dataclasses import dataclass

from django.db import transaction

from jobs import home
from jobs.accounts import audit
from jobs.accounts.models import User
from jobs.accounts.permissions import require_admin
from jobs.compute.models import Cluster, Node
from runyard.errors import SpecError
from runyard.spec import JobSpec
from training.supervisor.networking import OPEN_PORTS


@dataclass(frozen=True)
class Exposure:
    """How a job with ports would be connected."""

    own_network: bool
    # The program that leads out of its own network.
    outbound: str = ""
    # Why it has no network of its own, or no way out of it.
    advice: str = ""

    @property
    def warning(self) -> str:
        if not self.own_network:
            return OPEN_PORTS
        return "" if self.outbound else f"A job with ports is offline here. {self.advice}".strip()


_SHARED = Exposure(False)  # the node's network, which replicas need to reach each other


def needs_node_network(replicas: int, run_on: str) -> bool:
    """With `first`, what is fanned out gets the node's network and the command keeps its own."""
    return replicas > 1 and run_on == "all"


def on_node(node: Node, in_image: bool) -> Exposure:
    """Both of the node's records have the keys of `training.supervisor.networking.Networking`."""
    found = node.containers if in_image else node.networking
    return Exposure(
        bool(found.get("own_network")), found.get("outbound", ""), found.get("network_advice", "")
    )


def on_cluster(cluster: Cluster, in_image: bool) -> Exposure:
    """The worst of its nodes, since the job may be placed on any."""
    nodes = list(cluster.nodes.serving())
    with_runtime = [node for node in nodes if node.container_runtime]
    each = [on_node(node, in_image) for node in (in_image and with_runtime) or nodes]
    return min(each, key=lambda found: (found.own_network, bool(found.outbound)), default=Exposure(False))


@transaction.atomic
def allow_open_ports(user: User, cluster: Cluster, allowed: bool) -> None:
    """Jobs that are running keep their ports. Those that wait are checked again at their launch."""
    require_admin(user)
    if (
        Cluster.objects.filter(pk=cluster.pk)
        .exclude(allows_open_ports=allowed)
        .update(allows_open_ports=allowed)
    ):
        audit.record(
            user, "cluster.update", cluster, detail=f"open ports {'allowed' if allowed else 'refused'}"
        )
    cluster.allows_open_ports = allowed


def warning_for(cluster: Cluster, in_image: bool) -> str:
    """What someone who is about to ask for ports should know."""
    exposure = on_cluster(cluster, in_image)
    return refusal(cluster, exposure) or exposure.warning


def refusal(cluster: Cluster, exposure: Exposure, way_round: str = "Leave the ports out") -> str:
    """Why a job that is connected so may have no ports. Empty if it may."""
    if exposure.own_network or cluster.allows_open_ports:
        return ""
    if exposure is _SHARED:
        advice = "To keep its ports behind sign-in, run it on the first replica only, with --run-on first."
        return f"{advice} On all they would be open, which an admin can allow."
    parts = [
        f"The job can get no network of its own on {cluster}, so its ports would need no sign-in.",
        exposure.advice,
        f"{way_round}, or ask an admin to allow open ports on {cluster}.",
    ]
    return " ".join(filter(None, parts))


def check_ports(cluster: Cluster, spec: JobSpec) -> None:
    if not spec.ports:
        return
    exposure = _SHARED if _shares(cluster, spec) else on_cluster(cluster, bool(spec.image))
    _check_allowed(cluster, exposure)
    if not exposure.own_network and (own_port := home.current().server_port()) in spec.ports:
        raise SpecError({"ports": f"Runyard itself listens on {own_port}. Choose another port."})


def for_launch(node: Node, spec: JobSpec) -> Exposure:
    """Checked again, since the node or the admin's choice may have changed while the job waited."""
    if not spec.ports:
        return Exposure(False)
    exposure = _SHARED if _shares(node.cluster, spec) else on_node(node, bool(spec.image))
    _check_allowed(node.cluster, exposure)
    return exposure


def _shares(cluster: Cluster, spec: JobSpec) -> bool:
    """Pods reach each other, and a policy keeps everyone else out."""
    return needs_node_network(spec.replicas, spec.run_on) and cluster.executor != "kubernetes"


def _check_allowed(cluster: Cluster, exposure: Exposure) -> None:
    if cause := refusal(cluster, exposure):
        raise SpecError({"ports": cause})

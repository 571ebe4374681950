"""Check a job's image at submission, and describe it for its launch."""

from jobs import home
from jobs.accounts.models import Team
from jobs.compute.models import Cluster, Node
from jobs.runs.models import Job
from jobs.secrets import connections
from jobs.secrets.models import Connection, Kind
from runyard.errors import SpecError
from runyard.spec import JobSpec
from training.supervisor.images import login, names
from training.supervisor.launch import Image, Secrets


def check_runtime(cluster: Cluster, spec: JobSpec) -> None:
    """The job is placed only on a node that has one."""
    nodes = list(cluster.nodes.serving()) if spec.image else []
    if nodes and not any(node.container_runtime for node in nodes):
        _check_node(nodes[0])


def for_launch(job: Job, spec: JobSpec, node: Node, secrets: Secrets) -> Image | None:
    """Adds the team's login for the image's registry to `secrets`."""
    if not spec.image:
        return None
    _check_node(node)
    if connection := _connection(job.team, spec.image):
        access = connections.access(connection)
        secrets.set_up.update({login.USERNAME: access.username, login.PASSWORD: access.password})
    pins = job.resolved.get("image", {})
    return Image(
        spec.image,
        store=str(home.current().pulls(job.team_id)),
        digest=pins.get("digest", ""),
        id=pins.get("id", ""),
        **{key: node.containers[key] for key in ("runtime", "engine", "rootless", "limits")},
    )


def _check_node(node: Node) -> None:
    if not node.container_runtime and node.is_gateway:
        raise SpecError({"image": f"The cluster {node.cluster} runs no images. Leave the image out."})
    if not node.container_runtime:
        parts = [
            f"The node {node} of {node.cluster} has no container runtime.",
            node.containers.get("cause"),
            "Leave the image out, or ask an admin to set up Podman or Docker and restart the server.",
        ]
        raise SpecError({"image": " ".join(filter(None, parts))})


def _connection(team: Team, image: str) -> Connection | None:
    """By the full name, so that a login goes only to the registry that its prefix names."""
    saved = Connection.objects.filter(team=team, kind=Kind.REGISTRY)
    return connections.best_match(saved, str(names.parse(image)))

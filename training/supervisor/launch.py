"""The launch file: everything a supervisor needs to run one replica."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

LAUNCH_FORMAT = 1
# Secrets are in no file, argument or variable of the supervisor. It reads them from a pipe here.
SECRETS_DESCRIPTOR = 4
CODE_VARIABLE = "RUNYARD_CODE"
PEER_KEY = "peer_key"
DOOR_KEY = "door_key"
# The isolation mode of a job with an image.
CONTAINER = "container"
# The runtime of an image whose container the supervisor is itself in.
POD = "pod"
# For torchrun and the replicas' supervisors: below torchrun's default, 29500, and the ports that the
# kernel gives to outgoing connections.
JOB_PORTS = range(20000, 29400)
# For a replica that only waits for commands. Not every `sleep` knows "infinity".
WAIT_FOR_EVER = "while :; do sleep 86400; done"


class SetupError(Exception):
    """The job cannot be started. The message is shown to its owner."""

    phase = "start"


@dataclass(frozen=True)
class Mount:
    source: str
    target: str
    writable: bool
    # Names the folder as the job sees it, which is `source` where there are no real mounts.
    variable: str


@dataclass(frozen=True)
class Code:
    # Where the job sees its writable copy.
    target: str
    # A repository with its commit, which may be abbreviated, and the team's folder of mirrors.
    repository: str = ""
    commit: str = ""
    mirrors: str = ""
    # Or an uploaded folder.
    archive: str = ""


@dataclass(frozen=True)
class Requirements:
    # As the job sees it.
    path: str
    # The team's environments.
    store: str


@dataclass(frozen=True)
class Image:
    name: str
    # "podman" or "docker"; on Slurm "apptainer" or "pyxis"; on Kubernetes POD.
    runtime: str
    # The team's notes of what registries have let it pull.
    store: str
    # Docker's socket.
    engine: str = ""
    rootless: bool = False
    # Those of "cpu" and "memory" that the runtime can enforce.
    limits: list[str] = field(default_factory=list)
    # What an earlier attempt pinned. An image that was built on the node has no digest.
    digest: str = ""
    id: str = ""
    # The image's own settings, which set-up fills in along with the id.
    entrypoint: list[str] = field(default_factory=list)
    command: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    user: str = ""

    @property
    def keeps_files(self) -> bool:
        """Whether what the job wrote in the container's own filesystem can be fetched at its end."""
        return self.runtime in ("podman", "docker")


@dataclass(frozen=True)
class MetricSources:
    # As the job sees them: further places for event files and traces.
    folders: list[str] = field(default_factory=list)
    patterns: list[str] = field(default_factory=list)
    # Those of "trainer", "tensorboard" and "printed" that are not to be read.
    ignore: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Peer:
    """Where a replica's supervisor takes commands from the other replicas; see `fan_out`."""

    address: str
    port: int


@dataclass(frozen=True)
class Resumption:
    # The checkpoints that earlier attempts reported, by their path in the results, with their steps.
    reported: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Hosting:
    """For a replica that Slurm or Kubernetes places; see `hosted`."""

    # How many it holds. `Launch.gpus` has a placeholder for each that it is to see.
    gpus: int = 0
    # The instance type's, for the engine.
    options: dict[str, Any] = field(default_factory=dict)
    # Whether its ports may be on the node's network, should it get none of its own.
    open_ports: bool = False
    # A folder of the node's, for scratch files. Empty for its temp folder.
    scratch: str = ""
    # Registries that speak plain HTTP.
    insecure_registries: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Secrets:
    env: dict[str, str] = field(default_factory=dict, repr=False)
    # The values to keep out of the job's records.
    masked: list[str] = field(default_factory=list, repr=False)
    # For the supervisor alone, to fetch code and images with. The job never gets these.
    set_up: dict[str, str] = field(default_factory=dict, repr=False)

    def __bool__(self) -> bool:
        return bool(self.env or self.masked or self.set_up)

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def receive(cls) -> Secrets:
        with open(SECRETS_DESCRIPTOR, "rb") as pipe:
            try:
                return cls(**json.load(pipe))
            except ValueError:
                raise SetupError("The server stopped while it handed over the job's secrets.") from None


@dataclass(frozen=True)
class Launch:
    job: int
    name: str
    attempt: int
    replica: int
    results: Mount
    # Empty for the image's own.
    workdir: str
    # The team's model cache.
    cache: str
    master_port: int
    # One of command, script and module is set. With none, the image runs its own command.
    command: str | None = None
    script: str | None = None
    module: str | None = None
    args: list[str] = field(default_factory=list)
    # Given to a module as `--params JSON`.
    params: dict[str, Any] = field(default_factory=dict)
    processes: int = 1
    replicas: int = 1
    master_addr: str = "127.0.0.1"
    cpus: int = 1
    memory_bytes: int | None = None
    # UUIDs.
    gpus: list[str] = field(default_factory=list)
    mounts: list[Mount] = field(default_factory=list)
    code: Code | None = None
    requirements: Requirements | None = None
    image: Image | None = None
    # Paths in the job to copy into the results at the end.
    outputs: list[str] = field(default_factory=list)
    metrics: MetricSources = field(default_factory=MetricSources)
    ports: list[int] = field(default_factory=list)
    # Whether the job gets a network of its own, which only the supervisor's door leads into.
    own_network: bool = False
    # What leads out of that network: "slirp4netns", "pasta" or nothing.
    outbound: str = ""
    # Host folders that stay out of sight even where they lie under a folder that the job needs.
    hidden: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    # The file says only whether there are any.
    secrets: Secrets = field(default_factory=Secrets)
    # What the server has to tell the job's owner.
    notices: list[str] = field(default_factory=list)
    # "bubblewrap", "namespaces" or "none", and "container" with an image.
    isolation: str = "none"
    max_runtime: float | None = None
    idle_timeout: float | None = None
    grace_seconds: float = 10
    # How much of `max_runtime` earlier attempts have used.
    used_runtime: float = 0
    # One for each replica, where there are several. PEER_KEY is among the secrets for set-up.
    peers: list[Peer] = field(default_factory=list)
    # Whether the job gets `fanout` and `bcprun`.
    fans_out: bool = False
    # Places in the list of the node's CPUs. With any, the supervisor holds the job to them and to its memory.
    cores: list[int] = field(default_factory=list)
    resumption: Resumption | None = None
    # A file that appears once the server has given this attempt up, which must then write no more.
    fence: str = ""
    hosting: Hosting | None = None
    # The stretch of time over which the job's pace is judged.
    patience: float = 300

    def to_json(self) -> str:
        return json.dumps({"format": LAUNCH_FORMAT, **asdict(self), "secrets": bool(self.secrets)}, indent=1)

    @classmethod
    def from_json(cls, text: str, receive: Callable[[], Secrets] = Secrets) -> Launch:
        fields = json.loads(text)
        found = fields.pop("format", None)
        if found != LAUNCH_FORMAT:
            raise ValueError(
                f"The launch file has format {found}; this supervisor reads format {LAUNCH_FORMAT}."
            )
        fields["results"] = Mount(**fields["results"])
        fields["mounts"] = [Mount(**mount) for mount in fields["mounts"]]
        for name, kind in (
            ("code", Code),
            ("requirements", Requirements),
            ("image", Image),
            ("resumption", Resumption),
            ("hosting", Hosting),
        ):
            fields[name] = kind(**fields[name]) if fields.get(name) else None
        fields["peers"] = [Peer(**peer) for peer in fields.get("peers", [])]
        fields["metrics"] = MetricSources(**fields.get("metrics", {}))
        fields["secrets"] = receive() if fields.get("secrets") else Secrets()
        return cls(**fields)

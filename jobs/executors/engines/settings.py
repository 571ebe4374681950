"""What an admin says of a cluster and of its instance types. Each engine's page in docs/ explains them."""

import re
from contextlib import suppress
from typing import Annotated, Any, Literal, get_origin

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from runyard.errors import SpecError
from runyard.spec import documents
from runyard.spec.validation import Section


def _matching(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


Absolute = Annotated[str, _matching(r"/[^\x00-\x1f]*", "Give a full path, beginning with /.")]
Line = Annotated[str, _matching(r"[^\x00-\x1f]{1,1000}", "Give one line.")]
Host = Annotated[str, _matching(r"(\w[\w.@-]*@)?\w[\w.:-]*", "Give a host, or user@host.")]
# These stand unquoted in the batch script.
SlurmWord = Annotated[str, _matching(r"[\w.,:&|*+\[\]()=/@-]{1,200}", "Use no spaces, quotes or #.")]
SlurmOption = Annotated[
    str, _matching(r"--[a-z][a-z-]*(=[\w.,:&|*+\[\]()=/@-]+)?", "Give a long option, such as --exclusive.")
]
ObjectName = Annotated[
    str,
    _matching(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", "Use lower-case letters, digits, dots and dashes."),
]
Label = Annotated[
    str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)
]
PollSeconds = Annotated[float, Field(ge=0.1, le=600)]


def _about(title: str, description: str, default: Any = None, **more: Any) -> Any:
    """The words are those of the admin's forms."""
    return Field(default, title=title, description=description, **more)


class _Given(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _read_text(cls, data: Any) -> Any:
        """Forms and flags give text. Empty is the default, and lists and mappings are YAML."""
        if not isinstance(data, dict):
            return data
        read = {}
        for key, value in data.items():
            field = cls.model_fields.get(key)
            if field and isinstance(value, str):
                value = value.strip()
                value = _parsed(value, get_origin(field.annotation)) if value else None
            if value is not None or not field:
                read[key] = value
        return read


def _parsed(text: str, kind: object) -> Any:
    if kind is list and not text.startswith(("[", "- ")):
        return text.split()
    with suppress(SpecError):  # it stays text, and the field says what it wants
        return documents.load(text) if kind in (list, dict) else text
    return text


_REGISTRIES = "Plain HTTP registries", "Hosts, with spaces between."
_POLL = "Seconds between polls", "One query covers all jobs."


class SlurmSettings(_Given):
    host: Host | None = _about("Login node", "As in user@host. Empty: sbatch runs on the server.")
    port: Annotated[int, Field(ge=1, le=65535)] | None = _about(
        "SSH port", "Empty: 22, or as in ~/.ssh/config."
    )
    identity_file: Absolute | None = _about("SSH key", "A file on the server, with no passphrase.")
    python: Line | None = _about("Python", "One with Runyard, on the nodes. Empty: the server's.")
    account: SlurmWord | None = _about("Account", "For instance types that name none.")
    images: Literal["apptainer", "pyxis", "none"] = _about("Images", "What runs a job's image.", "apptainer")
    setup: str = _about(
        "Set-up lines",
        "Before srun, as in source /etc/profile; module load cuda.",
        "",
        max_length=10_000,
    )
    slurm_bin: Absolute | None = _about("Slurm's folder", "If sbatch is not on the PATH.")
    isolation: Literal["auto", "bubblewrap", "namespaces", "none"] = _about(
        "Sandbox", "For jobs with no image.", "auto"
    )
    scratch: Line | None = _about(
        "Scratch folder", "On each node; it may use variables. Empty: its temp folder."
    )
    insecure_registries: list[Line] = _about(*_REGISTRIES, [])
    poll_seconds: PollSeconds = _about(*_POLL, 5)


class SlurmOptions(_Given):
    partition: SlurmWord | None = _about("Partition", "Empty: the default.")
    account: SlurmWord | None = _about("Account", "Empty: the cluster's.")
    qos: SlurmWord | None = _about("QOS", "Empty: the default.")
    gres: SlurmWord | None = _about("GRES", "Without the count, as in gpu:h100. Empty: gpu.")
    constraint: SlurmWord | None = _about("Constraint", "Features of the node.")
    sbatch: list[SlurmOption] = _about("More options", "As in --exclusive, with spaces between.", [])


class KubernetesSettings(_Given):
    kubeconfig: Absolute | None = _about(
        "Kubeconfig", "A file on the server. Empty: the server runs in the cluster."
    )
    context: Line | None = _about("Context", "Empty: the file's current one.")
    namespace: ObjectName = _about("Namespace", "Where jobs run.", "runyard")
    claim: ObjectName = _about("Claim", "Required. The ReadWriteMany claim of the server's home.", ...)
    image: Line = _about("Runyard's image", "Required, of this release. Jobs with no image run in it.", ...)
    pull_secrets: list[ObjectName] = _about("Pull secrets", "For every pod, with spaces between.", [])
    queue: ObjectName | None = _about("Kueue queue", "Empty: Kueue is not used.")
    other_claims: dict[Absolute, ObjectName] = _about(
        "Other claims", "For server folders, as in /data: datasets.", {}
    )
    insecure_registries: list[Line] = _about(*_REGISTRIES, [])
    poll_seconds: PollSeconds = _about(*_POLL, 2)


class _Toleration(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    key: Line | None = None
    operator: Literal["Equal", "Exists"] | None = None
    value: Line | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    tolerationSeconds: int | None = None


class KubernetesOptions(_Given):
    node_selector: dict[Line, Label] = _about("Node selector", "As in pool: gpu, one to a line.", {})
    tolerations: list[_Toleration] = _about("Tolerations", "As in a pod's spec.", [])
    gpu_resource: Line = _about("GPU resource", "What GPUs are requested as.", "nvidia.com/gpu")
    queue: ObjectName | None = _about("Kueue queue", "Empty: the cluster's.")
    priority_class: ObjectName | None = _about("Priority class", "Empty: none.")
    runtime_class: ObjectName | None = _about("Runtime class", "As in nvidia.")
    resources: dict[Line, Line] = _about("More resources", "As in rdma/ib: 1, one to a line.", {})
    annotations: dict[Line, Label] = _about("Pod annotations", "One to a line.", {})


SETTINGS: dict[str, type[Section]] = {"slurm": SlurmSettings, "kubernetes": KubernetesSettings}
OPTIONS: dict[str, type[Section]] = {"slurm": SlurmOptions, "kubernetes": KubernetesOptions}

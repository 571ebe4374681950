"""The files that a job would see. Only what its resolution has pinned is read, which its user may mount."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from jobs.compute.models import Node
from jobs.registry.models import ModelVersion
from jobs.runs.models import Job
from jobs.runs.preflight import repository_tree, upload_tree
from jobs.runs.preflight.findings import Finding
from jobs.runs.preflight.trees import (
    FolderTree,
    Kind,
    ListedTree,
    Tree,
    Unknowable,
    UnknownTree,
    follow,
    why_unchecked,
)
from jobs.runs.resolution import Resolution
from jobs.storage import server_folders
from jobs.storage.models import CodeUpload, DatasetVersion, Mode, Workspace
from runyard.errors import RunyardError
from runyard.spec import JobSpec
from runyard.spec.model import CODE_MOUNT
from training.supervisor import git, interpreter
from training.supervisor.paths import is_within, overlap
from training.supervisor.scratch import INTERNAL
from training.supervisor.view import SYSTEM

HOME = f"{INTERNAL}/home"
_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm", HOME)
_NO_PLACE_FOR_FILES = ("/dev", "/proc", "/sys", "/run")


@dataclass(frozen=True)
class Place:
    """A mount."""

    target: str
    kind: Literal["results", "code", "dataset", "workspace", "input"]
    tree: Tree
    writable: bool = False

    def find(self, path: str) -> tuple[Kind, str]:
        """Raises Unknowable."""
        try:
            return follow(self.tree, path[len(self.target) + 1 :])
        except OSError as error:
            raise Unknowable(why_unchecked(error)) from None


@dataclass
class View:
    spec: JobSpec
    # The isolation modes of the cluster's nodes. Kubernetes has an empty one.
    modes: set[str]
    places: list[Place] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @property
    def start(self) -> str | None:
        """None where the image decides."""
        spec = self.spec
        has_code = spec.code and spec.code.has_files
        return spec.workdir or (CODE_MOUNT if has_code else None if spec.image else spec.results)

    @property
    def is_sealed(self) -> bool:
        """Whether the job sees nothing but its mounts and the system."""
        return not self.spec.image and bool(self.modes) and self.modes <= {"bubblewrap", "namespaces"}

    @property
    def has_our_python(self) -> bool:
        return not self.spec.image and "" not in self.modes

    @property
    def why_no_folder(self) -> str:
        """Of a relative path that cannot be made absolute."""
        return "it may be in the image" if self.spec.image else "its folder is not known"

    def place_of(self, path: str) -> Place | None:
        return next((place for place in self.places if is_within(path, place.target)), None)

    def outputs(self) -> list[str]:
        return [path for output in self.spec.outputs if (path := absolute(output, self.start))]

    def is_temporary(self, path: str) -> bool:
        """An output's top folder is made writable, but only the output is kept."""
        beside = [] if self.spec.image else ["/" + output.split("/")[1] for output in self.outputs()]
        return any(is_within(path, folder) for folder in (*_TEMPORARY, *beside))

    def is_special(self, path: str) -> bool:
        """Such as /dev/null, or a folder that only leads to mounts."""
        return not self.is_temporary(path) and (
            any(is_within(path, folder) for folder in _NO_PLACE_FOR_FILES)
            or any(overlap(path, place.target) for place in self.places)
        )

    def why_unknown(self, path: str) -> str:
        """Of a path in no mount. Empty if it is certain that nothing is there at the start."""
        if self.spec.image:
            return "it would be in the image"
        if not self.is_sealed or any(
            overlap(path, each) for each in (*SYSTEM, "/etc", *interpreter.folders())
        ):
            return "it would be among the node's own files"
        return ""


def absolute(path: str, start: str | None) -> str | None:
    if is_within(path, "~"):
        path = HOME + path[1:]
    if start is None and not path.startswith("/"):
        return None
    return "/" + posixpath.normpath(posixpath.join(start or "/", path)).lstrip("/")


def view_of(spec: JobSpec, resolution: Resolution) -> View:
    nodes = Node.objects.filter(cluster=resolution.instance.cluster)
    view = View(spec, set(nodes.values_list("isolation", flat=True)))
    if "code" in resolution.resolved:
        view.places.append(Place(CODE_MOUNT, "code", _code(resolution, view.findings), writable=True))
    view.places += [*_mounted(resolution.resolved), Place(spec.results, "results", ListedTree({}), True)]
    return view


def _code(resolution: Resolution, findings: list[Finding]) -> Tree:
    team, pinned = resolution.team, resolution.resolved["code"]
    try:
        if "upload" in pinned:
            return upload_tree.tree_of(CodeUpload.objects.get(team=team, digest=pinned["upload"]))
        return repository_tree.tree_of(team, pinned)
    except Unknowable as reason:
        return UnknownTree(str(reason))
    except (git.GitError, RunyardError) as error:
        findings.append(Finding("code_unreadable", "code", str(error)))
        return UnknownTree("the repository could not be read")


def _mounted(resolved: dict[str, Any]) -> Iterator[Place]:
    for pinned in resolved["datasets"]:
        yield Place(pinned["mount"], "dataset", _dataset(DatasetVersion.objects.get(pk=pinned["id"])))
    for pinned in resolved["workspaces"]:
        tree = FolderTree(Workspace.objects.get(pk=pinned["id"]).volume.root)
        yield Place(pinned["mount"], "workspace", tree, pinned["mode"] == Mode.RW)
    for pinned in resolved["inputs"]:
        yield Place(pinned["mount"], "input", _input(pinned))


def _dataset(version: DatasetVersion) -> Tree:
    try:
        if version.server_path:
            server_folders.check_unmoved(version.server_path)
        return FolderTree(version.volume.root)
    except RunyardError:
        return UnknownTree("the dataset's folder on the server has moved")


def _input(pinned: dict[str, Any]) -> Tree:
    if "model" in pinned:
        return FolderTree(ModelVersion.objects.get(pk=pinned["id"]).volume.root)
    job = Job.objects.get(pk=pinned["job"])
    if "path" not in pinned:
        return FolderTree(job.results.root) if job.has_ended else UnknownTree(f"job {job.pk} has not ended")
    with suppress(OSError):
        part = job.results.entry(pinned["path"])
        if part.kind == "folder":
            return FolderTree(job.results.root, job.results.real_path(part.path))
        # One file is mounted in a folder of its own.
        content = FolderTree(job.results.root)
        return ListedTree({part.name: "file"}, lambda _: content.read(job.results.real_path(part.path)))
    return UnknownTree(f"that part of the results of job {job.pk} could not be read")

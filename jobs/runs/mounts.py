"""What a job mounts: pinned at submission, and turned into folders at launch."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.db.models import Q, QuerySet

from jobs import home
from jobs.accounts.models import Team, User
from jobs.registry.models import Model, ModelVersion
from jobs.runs.models import Job
from jobs.storage import commits, leases, server_folders, snapshots
from jobs.storage.models import Dataset, DatasetVersion, Mode, Workspace
from runyard.errors import DiskFull, RunyardError, SpecError, suggest
from runyard.spec import DatasetMount, InputMount, WorkspaceMount
from runyard.spec.fields import split_version
from training.supervisor.launch import Mount

Pinned = dict[str, Any]


class Unmountable(RunyardError):
    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def pin_dataset(user: User, team: Team, mount: DatasetMount) -> Pinned:
    version = _version(Dataset, team, mount.name, "name", "Add it with `runyard dataset push {} PATH`.")
    return {"name": mount.dataset, "mount": mount.target} | _pinned_version(version)


def pin_workspace(user: User, team: Team, mount: WorkspaceMount) -> Pinned:
    reachable = _mountable(user, team, Mode.RO).select_related("team")
    home_team, _, name = mount.name.rpartition("/")
    found = list(reachable.filter(name=name, **({"team__name": home_team} if home_team else {})))
    found = [workspace for workspace in found if workspace.team == team] or found
    if not found:
        advice = suggest(name, reachable.values_list("name", flat=True))
        advice = advice or f"Make it with `runyard workspace create {name}`, or have it shared with the team."
        raise Unmountable("name", f'You have no workspace "{mount.name}" in the team {team}. {advice}')
    workspace, *others = found
    if others:
        choices = " or ".join(f"{each.team}/{name}" for each in found)
        raise Unmountable("name", f'Several teams share a workspace "{name}" with {team}. Write {choices}.')
    if not _mountable(user, team, mount.mode).filter(pk=workspace.pk).exists():
        raise Unmountable("mode", f"{workspace} is shared with {team} to read only. Mount it with mode ro.")
    pinned = {"name": name, "id": workspace.pk, "mount": mount.target, "mode": mount.mode}
    commit = commits.checked_out(workspace.volume)
    return pinned | {"lease": workspace.lease_name} | ({"commit": commit} if commit else {})


def pin_input(user: User, team: Team, mount: InputMount) -> Pinned:
    if mount.model:
        advice = "Add it with `runyard model upload-version {} --source PATH`."
        version = _version(Model, team, mount.model, "model", advice)
        return {"model": split_version(mount.model)[0], "mount": mount.target} | _pinned_version(version)
    job = Job.objects.filter(team=team, pk=mount.job or 0).first()
    if job is None:
        raise Unmountable("job", f"The team {team} has no job {mount.job}.")
    if job.results_deleted_at:
        raise Unmountable("job", f"The results of job {job.pk} were deleted.")
    pinned: Pinned = {"job": job.pk, "mount": mount.target}
    if mount.checkpoint is not None:
        try:
            checkpoint = job.checkpoint(mount.checkpoint)
        except RunyardError as error:
            raise Unmountable("checkpoint", str(error)) from None
        pinned |= {"path": checkpoint.path, "step": checkpoint.step}
    elif mount.path:
        try:
            job.results.entry(mount.path)
        except OSError:
            raise Unmountable("path", f'The results of job {job.pk} hold no "{mount.path}".') from None
        pinned["path"] = mount.path
    else:
        return pinned | {"lease": job.lease_name}
    key = uuid.uuid4().hex
    return pinned | {"snapshot": key, "lease": f"snapshot:{key}"}


@contextmanager
def snapshots_taken(resolved: dict[str, Any]) -> Iterator[list[str]]:
    """Yields notices of what they leave out. They are removed again if the block fails."""
    wanted = {index: pinned for index, pinned in enumerate(resolved["inputs"]) if "snapshot" in pinned}
    try:
        yield [notice for index, pinned in wanted.items() if (notice := _take_snapshot(index, pinned))]
    except Exception:
        for pinned in wanted.values():
            snapshots.remove(pinned["snapshot"])
        raise


def hold(job: Job) -> None:
    """Call in the transaction that submits. What was pinned before it may have been deleted since."""
    pins = [
        (key, index, pinned)
        for key in ("datasets", "workspaces", "inputs")
        for index, pinned in enumerate(job.resolved[key])
    ]
    for key, index, pinned in pins:
        field, row = _source(key, pinned)
        if not row.exists():
            raise SpecError({f"{key}.{index}.{field}": "This was deleted just now."})
    leases.take(job.pk, (pinned["lease"] for _, _, pinned in pins))


def folders(job: Job) -> list[Mount]:
    mounts: list[Mount] = []

    def add(name: str, pinned: Pinned, folder: Path) -> None:
        variable = first_choice = f"RUNYARD_{re.sub('[^A-Z0-9]', '_', name.upper())}"
        number = 1
        while any(mount.variable == variable for mount in mounts):
            number += 1
            variable = f"{first_choice}_{number}"
        mounts.append(Mount(str(folder), pinned["mount"], pinned.get("mode") == Mode.RW, variable))

    for pinned in job.resolved["datasets"]:
        version = DatasetVersion.objects.get(pk=pinned["id"])
        if version.server_path:
            server_folders.check_unmoved(version.server_path)
        add(f"dataset_{pinned['name']}", pinned, version.volume.root)
    for pinned in job.resolved["workspaces"]:
        workspace = _mountable(job.owner, job.team, pinned["mode"]).filter(pk=pinned["id"]).first()
        if workspace is None:
            raise RunyardError(
                f"The workspace {pinned['name']} is no longer shared with {job.team} as {pinned['mode']}."
            )
        add(f"workspace_{pinned['name']}", pinned, workspace.volume.root)
    for pinned in job.resolved.get("inputs", []):
        if "model" in pinned:
            add(f"model_{pinned['model']}", pinned, ModelVersion.objects.get(pk=pinned["id"]).volume.root)
        elif "snapshot" in pinned:
            add("input", pinned, home.current().snapshots / pinned["snapshot"])
        else:
            add("input", pinned, home.current().results(pinned["job"]))
    return mounts


def _mountable(user: User, team: Team, mode: str) -> QuerySet[Workspace]:
    """A job reaches what is shared with its team, and its owner's own workspaces in that team."""
    own = Q(team=team) if user.is_superuser else Q(team=team, owner=user)
    shared = Q(shares__team=team, shares__mode__in=[mode, Mode.RW])
    return Workspace.objects.filter(own | shared).distinct()


def _take_snapshot(index: int, pinned: Pinned) -> str:
    try:
        return snapshots.take(Job.objects.get(pk=pinned["job"]).results, pinned["path"], pinned["snapshot"])
    except DiskFull:
        raise
    except RunyardError as error:
        raise SpecError({f"inputs.{index}.job": str(error)}) from None


def _source(key: str, pinned: Pinned) -> tuple[str, QuerySet[Any]]:
    """The spec's field that named it, and its row."""
    if "job" in pinned:
        return "job", Job.objects.filter(pk=pinned["job"], results_deleted_at=None)
    if "model" in pinned:
        return "model", ModelVersion.objects.filter(pk=pinned["id"])
    return "name", (DatasetVersion if key == "datasets" else Workspace).objects.filter(pk=pinned["id"])


def _version(
    kind: type[Dataset] | type[Model], team: Team, reference: str, key: str, how_to_add: str
) -> DatasetVersion | ModelVersion:
    name, number = split_version(reference)
    collections = kind.objects.filter(team=team)
    collection = collections.filter(name=name).first()
    if collection is None:
        advice = suggest(name, collections.values_list("name", flat=True)) or how_to_add.format(name)
        raise Unmountable(key, f'The team {team} has no {kind._meta.verbose_name} "{name}". {advice}')
    newest = collection.versions.first()
    if newest is None:
        raise Unmountable(key, f"{name} has no version. {how_to_add.format(name)}")
    version = collection.versions.filter(number=number).first() if number else newest
    if version is None:
        raise Unmountable(key, f"{name} has no version {number}. The newest is {newest.number}.")
    return version


def _pinned_version(version: DatasetVersion | ModelVersion) -> Pinned:
    return {"version": version.number, "id": version.pk, "lease": version.lease_name}

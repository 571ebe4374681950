"""What the Create Job form offers to mount or inject. Each choice lists the teams whose jobs can have it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from django.db.models import Q

from jobs.accounts.models import Team, User
from jobs.registry.models import Model
from jobs.runs.models import Job
from jobs.secrets.models import Secret
from jobs.storage.models import Dataset, Mode, Workspace

RECENT_JOBS = 50


@dataclass(frozen=True)
class Choice:
    value: str
    label: str
    versions: tuple[int, ...] = ()
    read_only: bool = False
    teams: list[str] = field(default_factory=list, compare=False)


def choices(user: User, teams: Sequence[Team]) -> dict[str, list[Choice]]:
    return {
        "datasets": _merged(_datasets(teams)),
        "workspaces": _merged(_workspaces(user, teams)),
        "models": _merged(_models(teams)),
        "jobs": _merged(_jobs(teams)),
        "secrets": _merged(_secrets(user, teams)),
    }


def chosen(offered: Iterable[Choice], value: str, team: str) -> Choice | None:
    return next((choice for choice in offered if choice.value == value and team in choice.teams), None)


def _merged(offers: Iterable[tuple[Team, Choice]]) -> list[Choice]:
    merged: dict[Choice, Choice] = {}
    for team, choice in offers:
        merged.setdefault(choice, choice).teams.append(team.name)
    return list(merged)


def _datasets(teams: Sequence[Team]) -> Iterator[tuple[Team, Choice]]:
    for dataset in Dataset.objects.filter(team__in=teams).select_related("team").prefetch_related("versions"):
        if numbers := tuple(version.number for version in dataset.versions.all()):
            yield dataset.team, Choice(dataset.name, dataset.name, versions=numbers)


def _workspaces(user: User, teams: Sequence[Team]) -> Iterator[tuple[Team, Choice]]:
    """By the rule of `mounts.pin_workspace`."""
    found = (
        Workspace.objects.visible_to(user).filter(Q(team__in=teams) | Q(shares__team__in=teams)).distinct()
    )
    by_id = {team.pk: team for team in teams}
    for workspace in found.select_related("team").prefetch_related("shares"):
        modes = {share.team_id: share.mode for share in workspace.shares.all()}
        if user.is_superuser or workspace.owner_id == user.pk:
            modes[workspace.team_id] = Mode.RW
        for team_id in modes.keys() & by_id.keys():
            name = workspace.name if team_id == workspace.team_id else f"{workspace.team}/{workspace}"
            read_only = modes[team_id] == Mode.RO
            yield (
                by_id[team_id],
                Choice(name, f"{name} (read-only)" if read_only else name, read_only=read_only),
            )


def _models(teams: Sequence[Team]) -> Iterator[tuple[Team, Choice]]:
    for model in Model.objects.filter(team__in=teams).select_related("team").prefetch_related("versions"):
        if versions := model.versions.all():
            yield model.team, Choice(model.name, "The newest version")
            yield from (
                (model.team, Choice(f"{model}:{each.number}", f"Version {each.number}")) for each in versions
            )


def _jobs(teams: Sequence[Team]) -> Iterator[tuple[Team, Choice]]:
    for team in teams:
        recent = Job.objects.filter(team=team, results_deleted_at=None).values_list("pk", "name")[
            :RECENT_JOBS
        ]
        yield from ((team, Choice(str(pk), name)) for pk, name in recent)


def _secrets(user: User, teams: Sequence[Team]) -> Iterator[tuple[Team, Choice]]:
    for team in teams:
        for name, team_id in Secret.objects.usable_in(user, team).values_list("name", "team"):
            yield team, Choice(name, name if team_id else f"{name} (personal)")

from django.core.exceptions import PermissionDenied
from django.db import transaction

from jobs.accounts import audit
from jobs.accounts.actions import check_name, team_to_work_in
from jobs.accounts.models import Team, User
from jobs.storage import discards, leases
from jobs.storage.models import Mode, Workspace
from jobs.storage.volumes import Volume
from runyard.errors import SpecError, suggest


@transaction.atomic
def create(user: User, name: str, team: str | None = None) -> Workspace:
    check_name("name", name)
    workspace, created = Workspace.objects.get_or_create(
        team=team_to_work_in(user, team), name=name, defaults={"owner": user}
    )
    if not created:
        raise SpecError({"name": f'The team already has a workspace "{name}". Choose another name.'})
    workspace.volume.root.mkdir(parents=True)
    audit.record(user, "workspace.create", workspace, workspace.team)
    return workspace


def writable_volume(user: User, workspace: Workspace) -> Volume:
    if not workspace.is_writable_by(user):
        raise PermissionDenied(f"You can read the workspace {workspace}, but not change it.")
    return workspace.volume


def delete_path(user: User, workspace: Workspace, path: str) -> None:
    writable_volume(user, workspace).remove(path)
    audit.record(user, "workspace.delete_path", workspace, workspace.team, path)


@transaction.atomic
def share(user: User, workspace: Workspace, team: str | None = None, mode: str | None = None) -> None:
    """With any team, by default the workspace's own. Without a mode, a share stays as it was."""
    _require_manager(user, workspace)
    guest = Team.objects.filter(name=team).first() if team else workspace.team
    if guest is None:
        advice = suggest(str(team), Team.objects.visible_to(user).values_list("name", flat=True))
        raise SpecError({"team": f'There is no team "{team}". {advice}'})
    shared, _ = workspace.shares.update_or_create(team=guest, defaults={"mode": mode} if mode else {})
    audit.record(
        user, "workspace.share", workspace, workspace.team, f"with {guest}, {Mode(shared.mode).label}"
    )


@transaction.atomic
def unshare(user: User, workspace: Workspace, team: str) -> None:
    _require_manager(user, workspace)
    if not workspace.shares.filter(team__name=team).delete()[0]:
        raise SpecError({"team": f'{workspace} is not shared with "{team}".'})
    audit.record(user, "workspace.unshare", workspace, workspace.team, f"with {team}")


@transaction.atomic
def delete(user: User, workspace: Workspace) -> None:
    _require_manager(user, workspace)
    leases.refuse_if_held(workspace.lease_name, f"The workspace {workspace}")
    discards.discard(workspace.volume.root)
    audit.record(user, "workspace.delete", workspace, workspace.team)
    workspace.delete()


def _require_manager(user: User, workspace: Workspace) -> None:
    if not workspace.is_managed_by(user):
        raise PermissionDenied("Only the workspace's owner or an admin of its team can do this.")

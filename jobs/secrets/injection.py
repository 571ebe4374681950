"""Pin a job's secrets and connections at submission, and decrypt them at its launch."""

from collections.abc import Iterable, Mapping
from typing import Any

from jobs.accounts.models import Team, User
from jobs.secrets import connections, variables, vault
from jobs.secrets.models import Connection, Kind, Secret
from runyard.errors import RunyardError, SpecError, suggest
from runyard.spec import JobSpec
from training.supervisor.launch import Secrets


def pin_secrets(user: User, team: Team, spec: JobSpec) -> dict[str, int]:
    """Each variable's secret, by id."""
    usable = dict(Secret.objects.usable_in(user, team).values_list("name", "pk")) if spec.secrets else {}
    # The name is not repeated, since it may be a value that was pasted in its place.
    errors = {
        f"secrets.{variable}": f"Neither you nor the team {team} has a secret of this name. "
        + (suggest(name, usable) or "Save one with `runyard secret create NAME`.")
        for variable, name in spec.secrets.items()
        if name not in usable
    }
    if errors:
        raise SpecError(errors)
    return {variable: usable[name] for variable, name in spec.secrets.items()}


def pin_connections(team: Team, spec: JobSpec) -> list[str]:
    return [connection.name for connection in _named_in(spec, Connection.objects.filter(team=team))]


def for_launch(team: Team, spec: JobSpec, resolved: Mapping[str, Any]) -> tuple[Secrets, list[str]]:
    """The values as they are now, and notices for the job's owner."""
    pinned_secrets, pinned_connections = resolved.get("secrets", {}), resolved.get("connections", [])
    if not pinned_secrets and not pinned_connections:
        return Secrets(), []

    own = {}
    for variable, secret_id in pinned_secrets.items():
        if (secret := Secret.objects.filter(pk=secret_id).first()) is None:
            raise _gone(f'The secret "{spec.secrets[variable]}" was deleted')
        own[variable] = vault.reveal(secret)
    named = _named_in(spec, Connection.objects.filter(team=team, name__in=pinned_connections))
    if gone := sorted(set(pinned_connections) - {connection.name for connection in named}):
        raise _gone(f'The connection "{gone[0]}" was deleted or given another prefix')

    given = variables.of({connection: connections.access(connection) for connection in named}, spec.env | own)
    return Secrets(own | given.env, [*own.values(), *given.masked]), given.notices


def _named_in(spec: JobSpec, candidates: Iterable[Connection]) -> list[Connection]:
    # The supervisor fetches code and images with these, and no job sees them.
    saved = [connection for connection in candidates if connection.kind not in (Kind.GIT, Kind.REGISTRY)]
    if not saved:
        return []
    texts = [spec.command, *spec.args, *spec.params.values(), *spec.env.values()]
    urls = connections.urls_in([text for text in texts if isinstance(text, str)], saved)
    found = {connections.best_match(saved, url) for url in urls}
    return [connection for connection in saved if connection in found]


def _gone(what: str) -> RunyardError:
    return RunyardError(f"{what} while the job waited. Save it again, then clone the job.")

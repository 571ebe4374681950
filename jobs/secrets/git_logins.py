"""Git connections, as the server and the supervisor use them. No job is given one."""

from jobs.accounts.models import Team
from jobs.secrets import connections
from jobs.secrets.models import Connection, Kind
from runyard.errors import RunyardError
from training.supervisor.git import Login, canonical


def connection_for(team: Team, repository: str) -> Connection | None:
    return connections.best_match(Connection.objects.filter(team=team, kind=Kind.GIT), canonical(repository))


def login(team: Team, name: str, repository: str) -> Login:
    named = Connection.objects.filter(team=team, kind=Kind.GIT, name=name)
    if (connection := connections.best_match(named, canonical(repository))) is None:
        raise RunyardError(
            f'The connection "{name}" was deleted or given another prefix while the job waited. '
            "Save it again, then clone the job."
        )
    access = connections.access(connection)
    return Login(name, access.prefix, access.username, access.password, access.ssh_key, connection.host_key)


def trust_host(team: Team, login: Login, host_key: str) -> None:
    """Keep the key that an SSH host showed first. Any other is refused from then on."""
    Connection.objects.filter(team=team, name=login.name, prefix=login.prefix, host_key="").update(
        host_key=host_key
    )

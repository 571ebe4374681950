import re
from operator import itemgetter
from typing import Annotated

import typer

from runyard.cli.common import AsJson, OnlyTeam, Team, Yes, confirm, connect, group, print_json, print_listing
from runyard.cli.hidden_input import read_hidden
from runyard.errors import RunyardError

app = group("A team's endpoints and credentials, used by imports and jobs that name a URL under a prefix.")
Endpoint = Annotated[
    str | None, typer.Option(metavar="URL", help="An S3-compatible store, or a hub's mirror.")
]
Region = Annotated[str | None, typer.Option(metavar="NAME", help="For S3.")]
Username = Annotated[str | None, typer.Option(metavar="NAME", help="For S3 the access key id.")]
HostKey = Annotated[
    str | None,
    typer.Option(metavar="KEY", help="An SSH host's key, as ssh-keyscan prints it; default: the first seen."),
]
_KIND_BY_SCHEME = {"s3": "s3", "hf": "huggingface"}


@app.command(epilog="Example: runyard connection create lake s3://corpora --username KEY_ID")
def create(
    name: str,
    prefix: Annotated[
        str, typer.Argument(help="Such as s3://bucket, hf://OWNER, https://HOST/PATH or git@HOST:PATH.")
    ],
    kind: Annotated[
        str | None, typer.Option(help="git, https, mlflow or registry. s3://, hf:// and SSH need none.")
    ] = None,
    endpoint: Endpoint = None,
    region: Region = None,
    username: Username = None,
    host_key: HostKey = None,
    public: Annotated[
        bool, typer.Option("--public", help="Ask for no password: for an open S3 or hub endpoint, or MLflow.")
    ] = False,
    team: Team = None,
    as_json: AsJson = False,
) -> None:
    """Save a connection. Its password, token, secret key or SSH key comes from a prompt or standard input."""
    kind = kind or ("git" if _is_ssh(prefix) else _KIND_BY_SCHEME.get(prefix.partition("://")[0].lower()))
    if kind is None:
        raise typer.BadParameter("Say what is there: git, https, mlflow or registry.", param_hint="--kind")
    connection = connect().create_connection(
        name,
        kind,
        prefix,
        endpoint=endpoint,
        region=region,
        username=username,
        host_key=host_key,
        **({} if public else _read_credentials(kind, prefix)),
        team=team,
    )
    if as_json:
        print_json(connection)
    else:
        print(f"Saved {name}. The team {connection['team']} now uses it for {connection['prefix']}.")


@app.command(epilog="Example: runyard connection update lake --username NEW_KEY_ID")
def update(
    name: str,
    prefix: Annotated[str | None, typer.Option(metavar="URL", help="The new prefix.")] = None,
    endpoint: Endpoint = None,
    region: Region = None,
    username: Username = None,
    host_key: HostKey = None,
    team: Team = None,
    as_json: AsJson = False,
) -> None:
    """Change a connection. Unless only the region or host key changes, give its credentials again."""
    client = connect()
    saved = client.connection(name, team=team)
    moves = prefix is not None or endpoint is not None
    only_settings = username is None and (moves or region is not None or host_key is not None)
    keeps_credentials = only_settings and not (moves and saved["has_credentials"])
    connection = client.update_connection(
        name,
        prefix=prefix,
        endpoint=endpoint,
        region=region,
        username=username,
        host_key=host_key,
        **({} if keeps_credentials else _read_credentials(saved["kind"], prefix or saved["prefix"])),
        team=saved["team"],
    )
    if as_json:
        print_json(connection)
    else:
        print(f"Changed the connection {name}.")


@app.command("list", epilog="Example: runyard connection list --json")
def list_connections(
    team: OnlyTeam = None,
    as_json: AsJson = False,
) -> None:
    """List your teams' connections."""
    keys = ("name", "kind", "prefix", "endpoint", "team", "owner")
    print_listing(
        connect().connections(team=team),
        {key.upper(): itemgetter(key) for key in keys},
        as_json=as_json,
        empty="No connections. Save one with `runyard connection create NAME PREFIX`.",
    )


@app.command(epilog="Example: runyard connection delete lake")
def delete(name: str, team: Team = None, yes: Yes = False) -> None:
    """Delete a connection. Queued jobs that need it will fail."""
    confirm(f"Delete the connection {name}? Queued jobs that need it will fail.", yes)
    connect().delete_connection(name, team=team)
    print(f"Deleted the connection {name}.")


def _is_ssh(prefix: str) -> bool:
    return bool(re.match(r"(?i)ssh://|[^/:]+@", prefix))


def _read_credentials(kind: str, prefix: str) -> dict[str, str]:
    if kind == "git" and _is_ssh(prefix):
        return {"ssh_key": read_hidden("Private SSH key")}
    if password := read_hidden("Secret access key" if kind == "s3" else "Password or token"):
        return {"password": password}
    raise RunyardError("No password was given, so nothing was changed.")

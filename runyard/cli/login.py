"""login, logout, whoami and password."""

import os
import re
import sys
from typing import Annotated
from urllib.parse import urlsplit

import typer

from runyard.cli.common import AsJson, connect, local_time, print_facts, print_json
from runyard.cli.hidden_input import read_hidden
from runyard.errors import RunyardError, ServerUnreachable

app = typer.Typer()

Url = Annotated[str | None, typer.Argument(metavar="URL", help="The server. Default: the current one.")]


def ask_secrets(*labels: str, confirm_last: bool = False) -> list[str]:
    """From prompts, or a line each from standard input. Never from flags, which `ps` would show."""
    if sys.stdin.isatty():
        values = [read_hidden(label) for label in labels]
        if confirm_last and read_hidden(f"{labels[-1]} again") != values[-1]:
            raise RunyardError("The two passwords differ.")
    else:
        values = [line for line in re.split(r"\r?\n", read_hidden("")) if line]
    if len(values) != len(labels) or not all(values):
        raise RunyardError(f"Give one line with the {' and one with the '.join(labels).lower()}.")
    return values


def warn_if_unencrypted(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme == "http" and parts.hostname not in ("127.0.0.1", "localhost", "::1"):
        print(f"Warning: {url} is plain HTTP, so the network can read what you send.", file=sys.stderr)


def warn_if_overridden(*variables: str) -> None:
    for name in variables:
        if os.environ.get(name):
            print(f"Warning: {name} is set, and wins over what was just saved.", file=sys.stderr)


@app.command(epilog="Example: runyard login https://runyard.example.org")
def login(
    url: Url = None,
    username: Annotated[str | None, typer.Option("--username", "-u", metavar="NAME", help="Yours.")] = None,
    with_token: Annotated[
        bool,
        typer.Option("--with-token", help="Paste a token from your account page, as with single sign-on."),
    ] = False,
    expires_in: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Of the token that a password makes. Default: 90d.")
    ] = None,
) -> None:
    """Log in, and save a token for later commands.

    Standard input can give the password (with --username) or a token (without).
    """
    from runyard.client import Client, credentials

    if with_token and (username or expires_in):
        raise typer.BadParameter("--with-token goes with neither --username nor --expires-in.")
    url = credentials.find_url(url)
    warn_if_unencrypted(url)
    if not username and not with_token and sys.stdin.isatty():
        question = f"Username on {url} (none to paste a token)"
        username = typer.prompt(question, default="", show_default=False, err=True)
    if username:
        [secret] = ask_secrets("Password")
        client = Client.login(url, username=username, password=secret, expires_in=expires_in)
    else:
        if sys.stdin.isatty():
            print(f"Create a token at {url}/account/", file=sys.stderr)
        client = Client.login(url, token=ask_secrets("Token")[0])
    print(f"Logged in to {url} as {client.me()['username']}.")
    warn_if_overridden("RUNYARD_URL", "RUNYARD_TOKEN")


@app.command(epilog="Example: runyard logout")
def logout(
    url: Url = None,
    keep_token: Annotated[bool, typer.Option("--keep-token", help="Forget it without revoking it.")] = False,
) -> None:
    """Revoke the saved token and forget it."""
    from runyard.client import Client

    try:
        url = Client.logout(url, revoke=not keep_token)
    except ServerUnreachable as error:
        raise RunyardError(f"{error} The login is still saved; --keep-token forgets it anyway.") from None
    print(f"Logged out of {url}. The token {'still works' if keep_token else 'is revoked'}.")


@app.command(epilog="Example: runyard whoami --json")
def whoami(as_json: AsJson = False) -> None:
    """Show which server, user and team the commands use."""
    client = connect()
    me = client.me()
    if as_json:
        print_json(me | {"url": client.url, "default_team": client.default_team})
        return
    expires_at = me["token"]["expires_at"]
    print_facts(
        [
            ("Server", client.url),
            ("User", me["username"] + (" (server admin)" if me["server_admin"] else "")),
            ("Teams", ", ".join(f"{team['name']} ({team['role']})" for team in me["teams"]) or "none"),
            ("Switched to", client.default_team),
            ("Token", me["token"]["name"] + (f", until {local_time(expires_at)}" if expires_at else "")),
        ]
    )


@app.command(epilog="Example: runyard password")
def password() -> None:
    """Set or change your password. Your browser sessions end; tokens stay.

    Standard input can give the current password, if you have one, and then the new one, a line each.
    """
    client = connect()
    me = client.me()
    if me["has_password"]:
        current, new = ask_secrets("Current password", "New password", confirm_last=True)
        client.change_password(new, current_password=current)
    else:
        client.change_password(*ask_secrets("New password", confirm_last=True))
    print(f"Set the password of {me['username']}.")

import sys
from typing import Annotated

import typer

from runyard.cli.common import (
    AsJson,
    Row,
    Yes,
    confirm,
    connect,
    group,
    local_time,
    print_json,
    print_listing,
)
from runyard.errors import RunyardError, suggest

app = group("Your API tokens, for scripts and other machines.")


@app.command(epilog="Example: runyard token create nightly --expires-in 30d")
def create(
    name: Annotated[str, typer.Argument(help="What it is for.")],
    expires_in: Annotated[str, typer.Option(metavar="DURATION", help="As in 12h or 30d, or never.")] = "90d",
    as_json: AsJson = False,
) -> None:
    """Create a token and print it, this once."""
    token = connect().create_token(name, expires_in=expires_in)
    if as_json:
        print_json(token)
    else:
        print(token["token"])
        print(f"It is not shown again. Expires: {_expiry(token)}.", file=sys.stderr)


@app.command("list", epilog="Example: runyard token list --json")
def list_tokens(as_json: AsJson = False) -> None:
    """List your tokens."""
    print_listing(
        connect().tokens(),
        {
            "ID": lambda token: token["id"],
            "NAME": lambda token: token["name"],
            "CREATED": lambda token: local_time(token["created_at"]),
            "LAST USED": lambda token: local_time(token["last_used_at"]) or "never",
            "EXPIRES": _expiry,
        },
        as_json=as_json,
        empty="No tokens. Make one with `runyard token create NAME`.",
    )


@app.command(epilog="Example: runyard token revoke nightly")
def revoke(
    which: Annotated[str, typer.Argument(metavar="TOKEN", help="Its name or ID.")], yes: Yes = False
) -> None:
    """Revoke a token. Whatever uses it stops working."""
    client = connect()
    tokens = list(client.tokens())
    found = [each for each in tokens if str(each["id"]) == which]
    found = found or [each for each in tokens if each["name"] == which]
    if not found:
        raise RunyardError(
            f'You have no token "{which}". {suggest(which, (each["name"] for each in tokens))}'
        )
    if len(found) > 1:
        ids = ", ".join(str(each["id"]) for each in found)
        raise RunyardError(f'Several of your tokens are named "{which}". Give the ID: {ids}.')
    confirm(f"Revoke {found[0]['name']}?", yes)
    client.revoke_token(found[0]["id"])
    print(f"Revoked {found[0]['name']}.")


def _expiry(token: Row) -> str:
    return "expired" if token["expired"] else local_time(token["expires_at"]) or "never"

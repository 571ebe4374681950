from typing import Annotated

import typer

from runyard.cli.common import (
    AsJson,
    OnlyTeam,
    Yes,
    confirm,
    connect,
    group,
    local_time,
    print_json,
    print_listing,
)
from runyard.cli.hidden_input import read_hidden
from runyard.units import count_of

app = group("Values that jobs get as variables. They can be replaced but never read back.")
Holder = Annotated[
    str | None, typer.Option("--team", metavar="NAME", help="A secret of this team. Default: a personal one.")
]


@app.command(epilog="Example: runyard secret create deploy-key --team vision < key.pem")
def create(name: str, team: Holder = None, as_json: AsJson = False) -> None:
    """Save a secret. Its value comes from a prompt or standard input."""
    secret = connect().create_secret(name, read_hidden("Value"), team=team)
    if as_json:
        print_json(secret)
    else:
        print(
            f"Saved {name} for {f'the team {team}' if team else 'you alone'}. Use --secret VARIABLE={name}."
        )


@app.command(epilog="Example: runyard secret replace wandb-key")
def replace(name: str, team: Holder = None, as_json: AsJson = False) -> None:
    """Give a secret a new value, from a prompt or standard input."""
    client = connect()
    client.secret(name, team=team)  # before anyone types a value
    secret = client.replace_secret(name, read_hidden("New value"), team=team)
    if as_json:
        print_json(secret)
    else:
        print(f"Replaced the value of {name}. Jobs that have started keep the old one.")


@app.command("list", epilog="Example: runyard secret list --json")
def list_secrets(
    team: OnlyTeam = None,
    as_json: AsJson = False,
) -> None:
    """List your secrets and those of your teams."""
    print_listing(
        connect().secrets(team=team),
        {
            "NAME": lambda secret: secret["name"],
            "TEAM": lambda secret: secret["team"] or "(personal)",
            "OWNER": lambda secret: secret["owner"],
            "CHANGED": lambda secret: local_time(secret["updated_at"]),
        },
        as_json=as_json,
        empty="No secrets. Save one with `runyard secret create NAME`.",
    )


@app.command(epilog="Example: runyard secret delete wandb-key")
def delete(name: str, team: Holder = None, yes: Yes = False) -> None:
    """Delete a secret. Queued jobs that need it will fail."""
    confirm(f"Delete the secret {name}? Queued jobs that need it will fail.", yes)
    connect().delete_secret(name, team=team)
    print(f"Deleted the secret {name}.")


@app.command("rotate-key", epilog="Example: runyard secret rotate-key")
def rotate_key(as_json: AsJson = False) -> None:
    """Encrypt all secrets and connections with a new key. For server admins."""
    rotation = connect().rotate_key()
    if as_json:
        print_json(rotation)
    else:
        print(f"Encrypted {count_of(rotation['encrypted'], 'value')} with a new key. Back up the key file.")

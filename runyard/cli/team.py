import sys
from enum import StrEnum
from typing import Annotated

import typer

from runyard.cli.common import (
    AsJson,
    Team,
    Yes,
    confirm,
    connect,
    group,
    local_time,
    print_json,
    print_listing,
)
from runyard.cli.login import ask_secrets, warn_if_overridden, warn_if_unencrypted
from runyard.units import count_of

app = group("Teams, their members and invitations.")


class Role(StrEnum):
    admin = "admin"
    member = "member"
    viewer = "viewer"


Name = Annotated[str, typer.Argument(help="The team's name.")]
Username = Annotated[str, typer.Argument(help="The user's name.")]
RoleOption = Annotated[Role, typer.Option(help="What they may do in the team.")]


@app.command("list", epilog="Example: runyard team list --json")
def list_teams(as_json: AsJson = False) -> None:
    """List your teams. A star marks the one that you switched to."""
    client = connect()
    print_listing(
        sorted(client.teams(), key=lambda team: team["name"]),
        {
            "NAME": lambda team: team["name"] + (" *" if team["name"] == client.default_team else ""),
            "YOUR ROLE": lambda team: team["role"] or "server admin",
            "MEMBERS": lambda team: team["members"],
        },
        as_json=as_json,
        empty="You are in no team. Ask for an invitation link, then run `runyard team join LINK`.",
    )


@app.command(epilog="Example: runyard team create vision")
def create(
    name: Name,
    admin: Annotated[
        str | None, typer.Option(metavar="USERNAME", help="Its first admin. Default: you.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Create a team. For server admins."""
    team = connect().create_team(name, admin=admin)
    if as_json:
        print_json(team)
    else:
        print(f"Created the team {name}. Invite to it with `runyard team invite --team {name}`.")


@app.command(epilog="Example: runyard team delete vision")
def delete(name: Name, yes: Yes = False) -> None:
    """Delete a team that holds nothing. For server admins."""
    confirm(f"Delete the team {name}?", yes)
    connect().delete_team(name)
    print(f"Deleted the team {name}.")


@app.command(epilog="Example: runyard team switch vision")
def switch(
    name: Annotated[str | None, typer.Argument(help="The team's name.")] = None,
    clear: Annotated[
        bool, typer.Option("--clear", help="Go back to the first team that you joined.")
    ] = False,
) -> None:
    """Choose the team that later commands use."""
    if clear == (name is not None):
        raise typer.BadParameter("Give a team's name, or --clear.")
    connect().switch_team(name)
    print(f"Commands now use {name or 'your first team'}.")
    warn_if_overridden("RUNYARD_TEAM")


@app.command(epilog="Example: runyard team members --team vision")
def members(team: Team = None, as_json: AsJson = False) -> None:
    """List a team's members and their roles."""
    print_listing(
        sorted(connect().members(team=team), key=lambda member: (member["role"], member["username"])),
        {
            "USER": lambda member: member["username"] + ("" if member["active"] else " (deactivated)"),
            "ROLE": lambda member: member["role"],
            "TEAM": lambda member: member["team"],
        },
        as_json=as_json,
        empty="No one is in this team. Make a link with `runyard team invite`.",
    )


@app.command(epilog="Example: runyard team add USERNAME --role viewer --team vision")
def add(username: Username, role: RoleOption = Role.member, team: Team = None) -> None:
    """Add an existing user without an invitation. For server admins."""
    member = connect().add_member(username, role=role, team=team)
    print(f"Added {username} to {member['team']} as {role}.")


@app.command(epilog="Example: runyard team set-role USERNAME admin")
def set_role(
    username: Username, role: Annotated[Role, typer.Argument(help="The new role.")], team: Team = None
) -> None:
    """Change a member's role."""
    member = connect().set_role(username, role, team=team)
    print(f"The role of {username} in {member['team']} is now {role}.")


@app.command(epilog="Example: runyard team remove USERNAME --team vision")
def remove(username: Username, team: Team = None, yes: Yes = False) -> None:
    """Remove someone from a team. What they made stays in it."""
    client = connect()
    team = client.team(team)["name"]
    confirm(f"Remove {username} from {team}?", yes)
    client.remove_member(username, team=team)
    print(f"Removed {username} from {team}.")


@app.command(epilog="Example: runyard team leave vision")
def leave(name: Name, yes: Yes = False) -> None:
    """Leave a team. What you made stays in it."""
    confirm(f"Leave {name}? You will need an invitation to come back.", yes)
    connect().leave_team(name)
    print(f"You left {name}.")


@app.command(epilog="Example: runyard team invite --role viewer --max-uses 5 --expires-in 2d")
def invite(
    role: RoleOption = Role.member,
    max_uses: Annotated[int, typer.Option(metavar="N", help="How many people can join by it.")] = 1,
    expires_in: Annotated[str, typer.Option(metavar="DURATION", help="As in 12h or 30d, up to 90d.")] = "7d",
    team: Team = None,
    as_json: AsJson = False,
) -> None:
    """Make an invitation link and print it, this once."""
    made = connect().invite(role=role, expires_in=expires_in, max_uses=max_uses, team=team)
    if as_json:
        print_json(made)
    else:
        print(made["url"])
        terms = f"{count_of(max_uses, 'use')}, until {local_time(made['expires_at'])}"
        print(f"Whoever holds it can join {made['team']} as {role} ({terms}).", file=sys.stderr)


@app.command(epilog="Example: runyard team invitations --team vision")
def invitations(team: Team = None, as_json: AsJson = False) -> None:
    """List the invitations that can still be used."""
    print_listing(
        connect().invitations(team=team),
        {
            "ID": lambda invitation: invitation["id"],
            "TEAM": lambda invitation: invitation["team"],
            "ROLE": lambda invitation: invitation["role"],
            "USED": lambda invitation: f"{invitation['uses']} of {invitation['max_uses']}",
            "EXPIRES": lambda invitation: local_time(invitation["expires_at"]),
            "MADE BY": lambda invitation: invitation["maker"],
        },
        as_json=as_json,
        empty="No open invitations. Make one with `runyard team invite`.",
    )


@app.command(epilog="Example: runyard team revoke-invitation 3")
def revoke_invitation(
    invitation_id: Annotated[int, typer.Argument(metavar="ID", help="From `runyard team invitations`.")],
) -> None:
    """Revoke an invitation. Those who have joined by it stay."""
    connect().revoke_invitation(invitation_id)
    print(f"Revoked invitation {invitation_id}.")


@app.command(epilog="Example: runyard team join https://runyard.example.org/join/SECRET/")
def join(
    link: Annotated[str, typer.Argument(help="The invitation link.")],
    new_user: Annotated[
        str | None,
        typer.Option(metavar="USERNAME", help="Create this account and log in. Asks for a password."),
    ] = None,
) -> None:
    """Accept an invitation, as yourself or as a new user."""
    from runyard.client import Client
    from runyard.client.teams import split_invitation

    if not new_user:
        member = connect().join_team(link)
        print(f"You are in {member['team']}, as {member['role']}.")
        return
    warn_if_unencrypted(split_invitation(link)[0])
    client = Client.sign_up(link, new_user, *ask_secrets("New password", confirm_last=True))
    team = client.me()["teams"][0]
    print(f"Logged in to {client.url} as {new_user}. You are in {team['name']}, as {team['role']}.")
    warn_if_overridden("RUNYARD_URL", "RUNYARD_TOKEN")

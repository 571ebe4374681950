from typing import Annotated

import typer

from runyard.cli.common import AsJson, Yes, confirm, connect, group, local_time, print_json, print_listing

app = group("Who can sign in, and who runs the server.")


@app.command("list", epilog="Example: runyard admin user list --json")
def list_users(as_json: AsJson = False) -> None:
    """List every user, with their teams and last sign-in."""
    print_listing(
        sorted(connect().users(), key=lambda user: user["username"].lower()),
        {
            "USERNAME": lambda user: user["username"],
            "STATUS": lambda user: (
                "deactivated" if not user["active"] else "server admin" if user["admin"] else "active"
            ),
            "TEAMS": lambda user: ", ".join(f"{each['team']} ({each['role']})" for each in user["teams"]),
            "LAST SIGN-IN": lambda user: local_time(user["last_sign_in"]) or "never",
        },
        as_json=as_json,
        empty="No users.",
    )


@app.command(epilog="Example: runyard admin user create NAME --team default")
def create(
    username: str,
    email: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="For the notices of their jobs.")
    ] = None,
    team: Annotated[str | None, typer.Option(metavar="NAME", help="A team to join at once.")] = None,
    role: Annotated[str | None, typer.Option(help="In that team: admin, member (default) or viewer.")] = None,
    admin: Annotated[bool, typer.Option("--admin", help="Make them a server admin.")] = False,
    as_json: AsJson = False,
) -> None:
    """Create a user, and print their one-time sign-in link."""
    if role and not team:
        raise typer.BadParameter("--role needs --team. For a server admin, use --admin.")
    user = connect().create_user(username, email=email, team=team, role=role, admin=admin)
    if as_json:
        print_json(user)
    else:
        print(f"Created {user['username']}. Send them this link, good once and for a day:")
        print(user["sign_in_link"])


@app.command(epilog="Example: runyard admin user link NAME")
def link(username: str) -> None:
    """Print a new sign-in link, good once and for a day. It replaces the user's earlier one."""
    print(connect().create_sign_in_link(username))


@app.command(epilog="Example: runyard admin user deactivate NAME")
def deactivate(username: str, yes: Yes = False) -> None:
    """Shut a user out, and revoke their tokens and sessions. Their jobs and files stay."""
    confirm(f"Deactivate {username} and revoke their tokens?", yes)
    connect().update_user(username, active=False)
    print(f"Deactivated {username}.")


@app.command(epilog="Example: runyard admin user reactivate NAME")
def reactivate(username: str) -> None:
    """Let a deactivated user sign in again."""
    connect().update_user(username, active=True)
    print(f"Reactivated {username}. If they have no password, make a link with `runyard admin user link`.")


@app.command(epilog="Example: runyard admin user promote NAME")
def promote(username: str) -> None:
    """Make a user a server admin."""
    connect().update_user(username, admin=True)
    print(f"{username} is a server admin.")


@app.command(epilog="Example: runyard admin user demote NAME")
def demote(username: str) -> None:
    """Make a server admin an ordinary user. Their roles in teams stay."""
    connect().update_user(username, admin=False)
    print(f"{username} is not a server admin.")

"""`runyard-server`, which is Django's manage.py with `--home`."""

import argparse
import gc
import os
import sys
from typing import TYPE_CHECKING

from runyard import __version__
from runyard.errors import RunyardError
from runyard.home import home_folder

if TYPE_CHECKING:
    from jobs.home import Home

USAGE = """Usage: runyard-server COMMAND [--home DIR] [OPTIONS]

  up              Run the server: web, websockets, scheduler and worker
  web             Run only the web part, on PostgreSQL and Redis
  scheduler       Run only the scheduler
  worker          Run only the Celery worker
  node            Join this machine to a server as a node
  doctor          Check this machine and the settings, and say how to mend them
  backup          Copy the database, keys and files into a folder
  restore         Make a new home from a backup
  addnode         Print a token for a new node
  movetopostgres  Move a SQLite home's database to PostgreSQL
  signinlink      Print a new one-time sign-in link
  createtoken     Print a new API token
  changepassword  Set a user's password
  rotatekey       Encrypt secrets and connections with a new key

`runyard-server COMMAND --help` shows a command's options; `runyard-server help` lists Django's too."""
_NEED_A_DATABASE = {
    "signinlink",
    "createtoken",
    "changepassword",
    "createsuperuser",
    "rotatekey",
    "addnode",
    "backup",
}


def main() -> None:
    gc.set_threshold(10_000)  # fewer pauses, and a quicker start
    # The settings depend on the home, so it is taken out before Django reads the arguments.
    parser = argparse.ArgumentParser(prog="runyard-server", add_help=False, allow_abbrev=False)
    parser.add_argument("--home")
    options, arguments = parser.parse_known_args()
    command = arguments[0] if arguments else "--help"
    if command in ("-h", "--help", "--version"):
        print(f"runyard {__version__}" if command == "--version" else USAGE)
        return
    try:
        if command == "node":
            from jobs.agent.command import main as run_node  # a node loads neither Django nor its settings

            run_node([*arguments[1:], *(["--home", options.home] if options.home else [])])
        else:
            _run_with_django(command, arguments, options.home)
    except RunyardError as error:
        sys.exit(f"Error: {error}")


def _run_with_django(command: str, arguments: list[str], home: str | None) -> None:
    from django.core.management import execute_from_command_line
    from django.db import DatabaseError

    if home:
        os.environ["RUNYARD_HOME"] = home
    os.environ["DJANGO_SETTINGS_MODULE"] = "webapp.settings"
    if command == "doctor":
        from webapp.doctor import malformed

        malformed.set_aside()
    try:
        if not {"-h", "--help"} & set(arguments):
            _check_home(command)
        execute_from_command_line(["runyard-server", *arguments])
    except (DatabaseError, OSError) as error:
        from jobs.storage import space

        if space.is_lack_of_room(error):
            raise RunyardError("The disk is full. Free some space, and run this again.") from None
        raise


def _check_home(command: str) -> None:
    from jobs.home import Home

    home = Home(home_folder())
    if command in ("up", "web", "scheduler", "worker"):
        home.prepare()
    elif command in _NEED_A_DATABASE:
        _check_database(home)


def _check_database(home: "Home") -> None:
    """Nothing may write to what a newer release has used, or to a home that is half restored."""
    import django

    if home.uses_postgresql.exists() and not os.environ.get("RUNYARD_DATABASE_URL"):
        raise RunyardError(f"The database of {home.root} is in PostgreSQL. Set RUNYARD_DATABASE_URL.")
    if not (home.format.exists() and (home.uses_postgresql.exists() or home.database.exists())):
        raise RunyardError(f"No server has run from {home.root}. Name its home with --home.")
    home.check()
    django.setup()
    from webapp.server import upgrading  # needs the apps

    upgrading.backlog()

"""`runyard-server`, which is Django's manage.py with `--home`."""

import argparse
import os
import sys

from django.core.management import execute_from_command_line

from jobs.home import Home
from runyard import __version__
from runyard.errors import RunyardError
from runyard.home import home_folder

USAGE = """Usage: runyard-server COMMAND [--home DIR] [OPTIONS]

  up              Run the server: web, websockets, scheduler and worker
  signinlink      Print a new one-time sign-in link
  createtoken     Print a new API token
  changepassword  Set a user's password
  rotatekey       Encrypt secrets and connections with a new key

`runyard-server COMMAND --help` shows a command's options; `runyard-server help` lists Django's too."""
_NEED_A_DATABASE = {"signinlink", "createtoken", "changepassword", "createsuperuser", "rotatekey"}


def main() -> None:
    # The settings depend on the home, so it is taken out before Django reads the arguments.
    parser = argparse.ArgumentParser(prog="runyard-server", add_help=False, allow_abbrev=False)
    parser.add_argument("--home")
    options, arguments = parser.parse_known_args()
    if options.home:
        os.environ["RUNYARD_HOME"] = options.home
    os.environ["DJANGO_SETTINGS_MODULE"] = "webapp.settings"
    command = arguments[0] if arguments else "--help"
    if command in ("-h", "--help", "--version"):
        print(f"runyard {__version__}" if command == "--version" else USAGE)
        return
    try:
        if not {"-h", "--help"} & set(arguments):
            _check_home(command)
        execute_from_command_line(["runyard-server", *arguments])
    except RunyardError as error:
        sys.exit(f"Error: {error}")


def _check_home(command: str) -> None:
    home = Home(home_folder())
    if command == "up":
        home.prepare()
    elif command in _NEED_A_DATABASE and not home.database.exists():
        raise RunyardError(f"No server has run from {home.root}. Name its home with --home.")

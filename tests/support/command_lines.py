"""Check an example of the `runyard` command against its real options."""

import re

import typer

from runyard.cli.main import app

ROOT = typer.main.get_command(app)


def parse(words):
    """Checks the words as a real call would, and runs nothing. Returns the command's path."""
    command, path = ROOT, []
    while words and words[0] in getattr(command, "commands", {}):
        path.append(words[0])
        command, words = command.commands[words[0]], words[1:]
    try:
        command.make_context(" ".join(path), list(words))
    except typer.BadParameter as error:
        if not re.search("does not exist|No such file", str(error)):  # an example's files are the reader's
            raise
    return " ".join(path)

"""What every command owes its user. These walk the real command tree, so a new command is covered at once."""

import inspect
import re
import shlex
import subprocess
import sys
from unittest import mock

import pytest
import typer
from typer.core import TyperArgument, TyperOption
from typer.testing import CliRunner

from runyard.cli import startup
from runyard.cli.common import print_facts, print_listing
from runyard.cli.main import app
from tests.support.command_lines import ROOT, parse

HEAVY = {
    "httpx",
    "pydantic",
    "rich",
    "ruamel",
    "click",
    "pygments",
    "django",
    "torch",
    "numpy",
    "boto3",
    "asyncio",
}


def leaves(command=ROOT, path=()):
    for name, child in getattr(command, "commands", {}).items():
        yield from leaves(child, (*path, name))
    if path and (not hasattr(command, "commands") or command.invoke_without_command):
        yield " ".join(path), command


COMMANDS = dict(leaves())


def examples(command):
    """The words after `runyard` in each example, up to any pipe or redirection."""
    for line in re.findall(r"Examples?: +(.+)", f"{command.help}\n{command.epilog}"):
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = list(lexer)
        words = words[words.index("runyard") + 1 :]
        yield next((words[:index] for index, word in enumerate(words) if set(word) <= set("|&;<>")), words)


@pytest.mark.parametrize("path", COMMANDS)
def test_help_says_what_it_does_and_shows_an_example_that_parses(path):
    shown = CliRunner().invoke(app, [*path.split(), "--help"]).stdout
    assert "Example" in shown
    assert COMMANDS[path].help
    assert {parse(words) for words in examples(COMMANDS[path])} == {path}


@pytest.mark.parametrize("words", ["job list --stat running", "job kill", "job kill twelve", "job list 1"])
def test_a_wrong_example_would_be_caught(words):
    with pytest.raises(Exception, match=r"No such option|Missing|valid|unexpected extra"):
        parse(words.split())


def test_every_listing_takes_json():
    def lists(path, command):
        source = inspect.getsource(inspect.unwrap(command.callback))
        return path.endswith(("list", "info")) or re.search(r"\bprint_(?!json)\w+\(", source)

    listings = {path: command for path, command in COMMANDS.items() if lists(path, command)}
    assert {"job list", "template info"} <= listings.keys()
    flags = {
        path: [flag for each in command.params for flag in each.opts] for path, command in listings.items()
    }
    assert [path for path in listings if "--json" not in flags[path]] == []


def modules_loaded_by(*words, env=None):
    code = (
        "import atexit, sys; from runyard.cli.main import main\n"
        "atexit.register(lambda: print(*(name for name, it in sys.modules.items() if it), file=sys.stderr))\n"
        "main()"
    )
    done = subprocess.run([sys.executable, "-c", code, *words], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {name.partition(".")[0] for name in done.stderr.split()}


def test_help_loads_nothing_heavy():
    assert modules_loaded_by("job", "run", "--help") & (HEAVY | {"typer"}) == {"typer"}


def test_a_listing_over_plain_http_loads_only_httpx(server):
    env = {"RUNYARD_URL": server.url, "RUNYARD_TOKEN": server.token}
    assert modules_loaded_by("job", "list", "--state", "failed", env=env) & HEAVY == {"httpx"}


def test_trimming_changes_no_value_that_a_command_gets(monkeypatch):
    def values(path, words):
        try:
            with COMMANDS[path].make_context(path, words[len(path.split()) :]) as context:
                return {
                    key: each.name if hasattr(each, "read") else each for key, each in context.params.items()
                }
        except typer.BadParameter as error:
            return str(error)

    calls = [(path, words) for path, command in COMMANDS.items() for words in examples(command)]
    calls += [("job list", ["job", "list", "--limit", "-1"]), ("job kill", ["job", "kill"])]
    untrimmed = [values(*call) for call in calls]
    for kind in (TyperArgument, TyperOption):
        monkeypatch.setattr(kind, "process_value", kind.process_value)  # so that it is put back
    with mock.patch.dict(sys.modules):
        startup.trim()
    assert [values(*call) for call in calls] == untrimmed


def test_a_table_is_aligned_and_cannot_steer_the_terminal(capsys):
    rows = [{"name": "a\x1b]0;x\x07\r\n\x9b\u202e"}, {"name": "数据 [b]"}]
    print_listing(rows, {"NAME": lambda row: row["name"], "\x1bN": lambda row: 1}, as_json=False, empty="")
    assert capsys.readouterr().out.splitlines() == [
        "NAME" + " " * 25 + r"\x1bN",
        r"a\x1b]0;x\x07\r\n\x9b\u202e  1",
        "数据 [b]" + " " * 21 + "1",
    ]


def test_a_fact_cannot_steer_the_terminal_or_pass_for_another(capsys):
    print_facts([("Cause", "\x1b[2Jone\nState  fine"), ("Empty", None)])
    assert capsys.readouterr().out == "Cause  \\x1b[2Jone\n       State  fine\n"


def test_an_error_cannot_steer_the_terminal(server):
    assert '"\\x1b[2J"' in server.cli("template", "info", "\x1b[2J").stderr

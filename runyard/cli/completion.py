"""Names from the server, for the shell's Tab key. Typer completes the commands and flags."""

import os
import re
from dataclasses import dataclass
from functools import partial
from typing import Any

from runyard.errors import RunyardError

REQUEST_VARIABLE = "_RUNYARD_COMPLETE"
# A flag of one of these names takes such a thing's name, as does the first argument in a group of that name.
KINDS = ("connection", "dataset", "model", "secret", "team", "template", "workspace")
PATIENCE_SECONDS = 2
# Others choose these names, and zsh evaluates what it is offered.
_PLAIN_NAME = re.compile(r"\w[\w .@+-]*")


@dataclass(frozen=True)
class _Offer:
    value: str
    type: str = "plain"
    help: None = None


def offer_names(root: Any) -> None:
    """Prepares a built command tree for one request from a shell."""
    _drop_equals_signs()
    _walk(root, group="")


def _walk(command: Any, group: str) -> None:
    for child in getattr(command, "commands", {}).values():
        _walk(child, command.name)
    first = next((each for each in command.params if each.param_type_name == "argument"), None)
    if first and first.name in ("name", f"{group}_name") and group in KINDS and command.name != "create":
        first.shell_complete = partial(_offers, group)
    for option in command.params:
        for kind in KINDS:
            if f"--{kind}" in option.opts and "=" not in (option.metavar or ""):
                option.shell_complete = partial(_offers, kind)


def _offers(kind: str, context: Any, typed: str) -> list[_Offer]:
    from runyard.client import Client

    try:
        with Client(timeout=PATIENCE_SECONDS) as client:
            names = {each["name"] for each in getattr(client, f"{kind}s")()}
    except (RunyardError, OSError, ValueError, KeyError):  # no server, or something else at its address
        return []
    wanted = sorted(name for name in names if name.startswith(typed) and _PLAIN_NAME.fullmatch(name))
    return [_Offer(_as_the_shell_wants(name)) for name in wanted]


def _as_the_shell_wants(name: str) -> str:
    if os.environ[REQUEST_VARIABLE] == "complete_bash":  # which inserts it as it is
        words, current = _bash_words()
        quoted = "".join(words[current : current + 1]).startswith(("'", '"'))
        return name if quoted else name.replace(" ", "\\ ")
    # The others replace the whole word, flag and all.
    flag = re.search(r" (--[\w-]+=)\S*$", os.environ.get("_TYPER_COMPLETE_ARGS", ""))
    return flag[1] + name if flag else name


def _drop_equals_signs() -> None:
    """Bash makes three words of --dataset=wi, and Typer would take the sign for the value."""
    if os.environ[REQUEST_VARIABLE] == "complete_bash":
        words, current = _bash_words()
        kept = [word for word in words[:current] if word != "="]
        os.environ.update(COMP_WORDS="\n".join(kept + words[current:]), COMP_CWORD=str(len(kept)))


def _bash_words() -> tuple[list[str], int]:
    return os.environ["COMP_WORDS"].split("\n"), int(os.environ["COMP_CWORD"])

"""Spare each run of the command the work that its libraries would do for nothing."""

import atexit
import gc
import sys
from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperArgument, TyperOption


def build(app: typer.Typer, words: list[str]) -> Any:
    """The command tree, or only the group that is called."""
    # What is left at exit goes with the process, so it need not be searched for garbage.
    atexit.register(gc.freeze)
    trim()
    called = [group for group in app.registered_groups if [group.name] == words[:1]]
    app.registered_groups = called or app.registered_groups
    return typer.main.get_command(app)


def trim() -> None:
    """For the command's own process only. With versions that lack these habits, it changes nothing."""
    # httpx would load a command line of its own, and with it click, rich and pygments. It does without.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # Typer loads pydantic to convert each parameter, even one that is left out or is text already.
    for kind in (TyperArgument, TyperOption):
        kind.process_value = _only_when_needed(kind.process_value)  # type: ignore[method-assign]


def _only_when_needed(convert: Callable[..., Any]) -> Callable[..., Any]:
    def process_value(parameter: Any, context: Any, value: Any) -> Any:
        if not _is_ready(parameter, value):
            return convert(parameter, context, value)
        if value is None and (parameter.multiple or parameter.nargs == -1):
            value = ()
        return parameter.callback(context, parameter, value) if parameter.callback else value

    return process_value


def _is_ready(parameter: Any, value: Any) -> bool:
    try:
        described = parameter.type_descriptor
        has_rules = described.parameter_info.parser or hasattr(
            described.validation_annotation, "__metadata__"
        )
        # What is typed arrives as text, so a number here is a default.
        as_declared = type(value) in (str, int) and type(value) is described.annotation
    except AttributeError:
        return False
    return not parameter.required if value is None else as_declared and not has_rules

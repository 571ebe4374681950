"""A recipe's command line: `--params JSON`, or one flag for each parameter."""

import argparse
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from pydantic import ValidationError

from training.catalog.params import RecipeParams
from training.engine.console import UserError

Params = TypeVar("Params", bound=RecipeParams)
WRONG_CALL = 2


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (--help lists the parameters)", WRONG_CALL)


def parse_arguments(kind: type[Params], argv: Sequence[str] | None) -> tuple[Params, Path]:
    """The parameters and the results folder. A flag wins over the same key in `--params`."""
    flags = vars(_parser(kind).parse_args(argv))
    results = flags.pop("results", None) or os.environ.get("RUNYARD_RESULTS") or "results"
    values = _json_object(flags.pop("params", "{}")) | flags
    try:
        return kind.model_validate(values), Path(results).absolute()
    except ValidationError as error:
        problems = [
            f"{problem['loc'][0]}: no such parameter"
            if problem["type"] == "extra_forbidden"
            else f"{problem['loc'][0]}: {problem['msg'].removeprefix('Value error, ')}"
            for problem in error.errors()
        ]
        raise UserError("; ".join(problems), WRONG_CALL) from None


def _parser(kind: type[RecipeParams]) -> _Parser:
    parser = _Parser(argument_default=argparse.SUPPRESS, allow_abbrev=False)
    parser.add_argument("--params", metavar="JSON", help="Any of the parameters below, as one object.")
    parser.add_argument("--results", metavar="DIR", help="Default: $RUNYARD_RESULTS, else ./results.")
    for name, field in kind.model_fields.items():
        spellings = dict.fromkeys([f"--{name.replace('_', '-')}", f"--{name}"])
        default = "" if field.default is None else f" Default: {field.default}."
        switch: dict[str, Any] = {"nargs": "?", "const": True} if field.annotation is bool else {}
        text = f"{field.description}{default}".replace("%", "%%")
        parser.add_argument(*spellings, dest=name, metavar="VALUE", help=text, **switch)
    return parser


def _json_object(text: str) -> dict[str, Any]:
    try:
        values = json.loads(text)
    except ValueError as error:
        raise UserError(f"--params is not JSON: {error}", WRONG_CALL) from None
    if not isinstance(values, dict):
        raise UserError('--params must be a JSON object, such as {"max_steps": 20}', WRONG_CALL)
    return values

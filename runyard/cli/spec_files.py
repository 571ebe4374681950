"""Read the files that describe a job. The name `-` is standard input."""

import sys
from typing import Any

import typer

from runyard.errors import RunyardError, SpecError


def read_text(file: str) -> str:
    from runyard.spec import documents

    try:
        if file == "-":
            return documents.read(sys.stdin.buffer)
        with open(file, "rb") as opened:
            return documents.read(opened)
    except OSError as error:
        raise typer.BadParameter(f"Cannot read {file}: {error.strerror}.") from None


def read_spec(file: str) -> dict[str, Any]:
    from runyard.spec import documents

    data = documents.load(read_text(file))
    if not isinstance(data, dict):
        raise SpecError({"spec": f"{file} must hold keys and values, such as `name: my-job`."})
    return data


def read_variables(file: str) -> dict[str, str]:
    from runyard.spec import env_files

    try:
        return env_files.read(read_text(file))
    except SpecError as error:
        [[fault]] = error.errors.values()
        raise RunyardError(f"{file}: {fault}") from None

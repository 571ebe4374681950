"""`runyard job import`: another platform's job as a spec."""

import sys
from typing import Annotated

import typer

from runyard.cli.common import AsJson, connect, print_json, print_warnings
from runyard.errors import RunyardError, SpecError

EXAMPLE = "Example: runyard job import launch.sh > job.yaml"


def import_job(
    file: Annotated[
        typer.FileBinaryRead,
        typer.Argument(metavar="FILE", show_default=False, help="Default, or -: standard input."),
    ] = "-",  # type: ignore[assignment]
    as_json: AsJson = False,
) -> None:
    """Print the spec for a job of NGC, FlexAI, Perian or MosaicML. Launches nothing."""
    from runyard.spec import documents

    if file.isatty():
        print("Paste the command or file, then press Ctrl-D on a new line.", file=sys.stderr)
    try:
        imported = connect().import_spec(documents.read(file))
    except SpecError as error:  # its field is the API's, which means nothing here
        raise RunyardError("\n".join(text for texts in error.errors.values() for text in texts)) from None
    if as_json:
        print_json(imported)
        return
    print(documents.dump(imported["spec"]), end="", flush=True)
    print_warnings(imported["warnings"])

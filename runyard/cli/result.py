from pathlib import Path
from typing import Annotated

import typer

from runyard.cli.common import (
    JobId,
    connect,
    group,
)
from runyard.units import count_of, format_bytes

app = group("What jobs wrote.")


@app.command(epilog="Example: runyard result download 12 ./out --path model")
def download(
    job_id: JobId,
    folder: Annotated[Path, typer.Argument(metavar="DIR", file_okay=False, help="Made if missing.")],
    path: Annotated[str, typer.Option(help="Only this file or folder of the results.")] = "",
) -> None:
    """Copy a job's results to this machine."""
    saved = connect().download_results(job_id, folder, path=path)
    size = format_bytes(sum(file.stat().st_size for file in saved))
    print(f"Downloaded {count_of(len(saved), 'file')} ({size}) to {folder}.")

"""Folders of code that were sent from users' machines."""

from pathlib import Path
from typing import Annotated

import typer

from runyard.cli.common import (
    AsJson,
    JobId,
    OnlyTeam,
    Row,
    Team,
    Yes,
    confirm,
    connect,
    group,
    local_time,
    print_json,
    print_listing,
)
from runyard.units import count_of, format_bytes

app = group("Folders of code, as `job run --code` sends them.")


@app.command(epilog="Example: runyard code push .")
def push(
    folder: Annotated[Path, typer.Argument(help="Sent without what .gitignore lists.")] = Path(),
    team: Team = None,
    as_json: AsJson = False,
) -> None:
    """Send a folder and print its digest, for a spec's code.upload."""
    upload = connect().push_code(folder, team=team)
    if as_json:
        print_json(upload)
    else:
        print(upload["digest"])


@app.command("list", epilog="Example: runyard code list --json")
def list_uploads(
    team: OnlyTeam = None,
    as_json: AsJson = False,
) -> None:
    """List your teams' uploaded folders, newest first."""
    print_listing(
        connect().code_uploads(team=team),
        {
            "DIGEST": lambda upload: upload["digest"][:12],
            "FILES": lambda upload: upload["files"],
            "SIZE": lambda upload: format_bytes(upload["size"]),
            "COMMIT": lambda upload: (upload["commit"] or "")[:10] + (" changed" if upload["dirty"] else ""),
            "TEAM": lambda upload: upload["team"],
            "OWNER": lambda upload: upload["owner"],
            "SENT": lambda upload: local_time(upload["created_at"]),
        },
        as_json=as_json,
        empty="No uploaded folders. Send one with `runyard job run --code .`.",
    )


@app.command(epilog="Example: runyard code download 12")
def download(
    job_id: JobId,
    file: Annotated[Path | None, typer.Argument(dir_okay=False, help="Default: job-ID-code.tar.gz.")] = None,
) -> None:
    """Save the folder that was sent for a job."""
    print(f"Saved {connect().download_code(job_id, file or f'job-{job_id}-code.tar.gz')}.")


@app.command(epilog="Example: runyard code delete 3fa9c01b77de")
def delete(
    digest: Annotated[str, typer.Argument(help="Its start is enough.")], team: Team = None, yes: Yes = False
) -> None:
    """Delete an uploaded folder. Jobs that used it can no longer be cloned."""
    confirm(f"Delete the folder {digest}? Jobs that used it can no longer be cloned.", yes)
    connect().delete_code(digest, team=team)
    print(f"Deleted the folder {digest}.")


def facts(job: Row) -> list[tuple[str, str | None]]:
    """For `job info`."""
    if not (code := job["resolved"].get("code")):
        return []
    if "upload" in code:
        size = f"{count_of(code['files'], 'file')}, {format_bytes(code['size'])}"
        source = f"uploaded folder {code['upload'][:12]} ({size})"
    else:
        source = code["repository"] + (f" at {code['revision']}" if code["revision"] else "")
    changes = ", with uncommitted changes" if code.get("dirty") else ""
    return [("Code", source), ("Commit", code.get("commit") and code["commit"] + changes)]

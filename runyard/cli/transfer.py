"""`runyard transfer`, and the commands of other groups that begin one."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from runyard.cli import dataset, result
from runyard.cli.common import (
    AsJson,
    JobId,
    OnlyTeam,
    Row,
    Team,
    connect,
    group,
    local_time,
    print_facts,
    print_json,
    print_listing,
)
from runyard.cli.progress import progress_bar
from runyard.units import count_of, format_bytes

if TYPE_CHECKING:
    from runyard.client import Client

app = group("Imports, copies and exports that run on the server.")

TransferId = Annotated[int, typer.Argument(metavar="ID", help="The transfer's number.")]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Return once the transfer is queued.")]
Part = Annotated[str, typer.Option("--path", help="Only this file or folder of the results.")]


@dataset.app.command("import", epilog="Example: runyard dataset import squad hf://datasets/rajpurkar/squad")
def import_dataset(
    name: str,
    url: Annotated[
        str, typer.Argument(help="s3://, https:// or hf://datasets/OWNER/NAME[@REVISION][/PATH].")
    ],
    unpack: Annotated[bool, typer.Option(help="Unpack a single zip or tar.")] = True,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of an archive's names that are not UTF-8, as cp932.")
    ] = None,
    team: Team = None,
    no_wait: NoWait = False,
    as_json: AsJson = False,
) -> None:
    """Have the server fetch a URL as the dataset's next version."""
    client = connect()
    transfer = client.import_dataset(name, url, team=team, unpack=unpack, encoding=encoding)
    _follow(client, transfer, no_wait, as_json)


@result.app.command("to-dataset", epilog="Example: runyard result to-dataset 12 tokenized --path shards")
def to_dataset(
    job_id: JobId, name: str, path: Part = "", no_wait: NoWait = False, as_json: AsJson = False
) -> None:
    """Copy a job's results into a dataset's next version."""
    client = connect()
    _follow(client, client.results_to_dataset(job_id, name, path=path), no_wait, as_json)


@result.app.command("to-model", epilog="Example: runyard result to-model 12 bert --checkpoint 5000")
def to_model(
    job_id: JobId,
    name: str,
    checkpoint: Annotated[str | None, typer.Option(metavar="STEP", help="Default: latest.")] = None,
    path: Annotated[str, typer.Option(help="This file or folder of the results instead.")] = "",
    no_wait: NoWait = False,
    as_json: AsJson = False,
) -> None:
    """Copy a job's checkpoint into a model's next version."""
    if checkpoint is not None and path:
        raise typer.BadParameter("Give --checkpoint or --path, not both.")
    client = connect()
    _follow(
        client, client.checkpoint_to_model(job_id, name, checkpoint=checkpoint, path=path), no_wait, as_json
    )


@result.app.command(epilog="Example: runyard result export 12 s3://runs/bert")
def export(
    job_id: JobId, url: str, path: Part = "", no_wait: NoWait = False, as_json: AsJson = False
) -> None:
    """Copy a job's results to S3, through the team's connection."""
    client = connect()
    _follow(client, client.export_results(job_id, url, path=path), no_wait, as_json)


@app.command("list", epilog="Example: runyard transfer list --state failed")
def list_transfers(
    state: Annotated[
        str | None, typer.Option(help="queued, running, succeeded, failed or cancelled.")
    ] = None,
    team: OnlyTeam = None,
    job: Annotated[int | None, typer.Option(metavar="ID", help="Only those of this job's results.")] = None,
    as_json: AsJson = False,
) -> None:
    """List transfers, newest first."""
    print_listing(
        connect().transfers(state=state, team=team, job=job),
        {
            "ID": lambda transfer: transfer["id"],
            "KIND": lambda transfer: transfer["kind"],
            "STATE": lambda transfer: transfer["state"],
            "DONE": _done,
            "FROM": lambda transfer: transfer["source"],
            "TO": _target,
            "TEAM": lambda transfer: transfer["team"],
        },
        as_json=as_json,
        empty="No transfers. Begin one with `runyard dataset import NAME URL`.",
    )


@app.command(epilog="Example: runyard transfer info 7 --wait")
def info(
    transfer_id: TransferId,
    wait: Annotated[bool, typer.Option("--wait", help="Follow it to its end first.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a transfer."""
    client = connect()
    transfer = client.transfer(transfer_id)
    if wait:
        transfer = _wait(client, transfer)
    if as_json:
        print_json(transfer)
        return
    stage = f" ({transfer['stage']})" if transfer["stage"] else ""
    print_facts(
        [
            ("Transfer", f"{transfer['id']} ({transfer['kind']})"),
            ("State", transfer["state"] + stage),
            ("From", transfer["source"]),
            ("To", _target(transfer)),
            ("Done", f"{_done(transfer)}, {count_of(transfer['done_files'], 'file')}"),
            ("Error", transfer["error"]),
            ("Note", transfer["note"]),
            ("Owner", f"{transfer['owner']} in {transfer['team']}"),
            ("Queued", local_time(transfer["created_at"])),
            ("Ended", local_time(transfer["ended_at"])),
            ("Page", transfer["url"]),
        ]
    )


@app.command(epilog="Example: runyard transfer cancel 7")
def cancel(transfer_id: TransferId) -> None:
    """Stop a transfer. It makes no version."""
    state = connect().cancel_transfer(transfer_id)["state"]
    outcome = {"cancelled": "is cancelled", "running": "is already finishing"}.get(
        state, f"had already {state}"
    )
    print(f"Transfer {transfer_id} {outcome}.")


@app.command(epilog="Example: runyard transfer retry 7")
def retry(transfer_id: TransferId, no_wait: NoWait = False, as_json: AsJson = False) -> None:
    """Run a failed or cancelled transfer again."""
    client = connect()
    _follow(client, client.retry_transfer(transfer_id), no_wait, as_json)


def _follow(client: "Client", transfer: Row, no_wait: bool, as_json: bool) -> None:
    if not no_wait:
        transfer = _wait(client, transfer)
    if as_json:
        print_json(transfer)
    elif no_wait:
        print(f"Queued transfer {transfer['id']}: {transfer['url']}")
    else:
        made = transfer["result"] or {"files": transfer["done_files"], "size": transfer["done_bytes"]}
        contents = f"{count_of(made['files'], 'file')}, {format_bytes(made['size'])}"
        verb = "Stored" if transfer["result"] else "Exported to"
        print(f"{verb} {_target(transfer)} ({contents}). {transfer['note'] or ''}".strip())


def _wait(client: "Client", transfer: Row) -> Row:
    try:
        with progress_bar(f"Transfer {transfer['id']}") as show:
            return client.wait_for_transfer(transfer["id"], show)
    except KeyboardInterrupt:
        print(f"It goes on. To stop it: runyard transfer cancel {transfer['id']}", file=sys.stderr)
        raise


def _done(transfer: Row) -> str:
    done, total = transfer["done_bytes"], transfer["total_bytes"]
    return format_bytes(done) + (f" of {format_bytes(total)}" if total and total != done else "")


def _target(transfer: Row) -> str:
    return transfer["target"] + (f":{transfer['result']['version']}" if transfer["result"] else "")

"""`runyard glue` and `runyard pipeline`: launch pipelines, look at them, and end or retry them."""

import sys
from collections import Counter
from enum import StrEnum
from functools import partial
from typing import Annotated, BinaryIO

import typer

from runyard.cli.common import (
    AsJson,
    Document,
    Row,
    Wait,
    connect,
    group,
    local_time,
    print_json,
    print_listing,
    print_warnings,
)

app = group("Launch and follow pipelines: jobs that wait for other jobs or for their checkpoints.")

DryRun = Annotated[bool, typer.Option("--dry-run", help="Check it and print its steps.")]
PipelineId = Annotated[int, typer.Argument(metavar="ID", help="The pipeline's number.")]


class Scheme(StrEnum):
    pretrain = "pretrain"
    finetune = "finetune"
    all = "all"


def glue(
    file: Document,
    scheme: Annotated[
        Scheme, typer.Option("--scheme", "--training_scheme", help="Which parts to run.")
    ] = Scheme.all,
    wait: Wait = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Pretrain BERT, and fine-tune each checkpoint on GLUE's tasks. Its keys: docs/jobs/pipelines.md.

    Example: runyard glue -f examples/glue.yaml --scheme all --wait
    """
    _launch(file, scheme.value, wait, dry_run, as_json)


@app.command(epilog="Example: runyard pipeline run -f examples/pipeline.yaml --wait")
def run(file: Document, wait: Wait = False, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Launch a pipeline file."""
    _launch(file, None, wait, dry_run, as_json)


@app.command("list", epilog="Example: runyard pipeline list")
def list_pipelines(as_json: AsJson = False) -> None:
    """List pipelines, newest first."""
    columns = {key.upper(): lambda row, key=key: row[key] for key in ("id", "name", "state", "owner")}
    submitted = {"SUBMITTED": lambda row: local_time(row["created_at"])}
    print_listing(connect().pipelines(), {**columns, **submitted}, as_json=as_json, empty="No pipelines.")


@app.command(epilog="Example: runyard pipeline info 3")
def info(
    pipeline_id: PipelineId,
    wait: Wait = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print only the table of GLUE scores, as CSV.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show its jobs, and the scores of a GLUE pipeline."""
    client = connect()
    pipeline = client.wait_for_pipeline(pipeline_id) if wait else client.pipeline(pipeline_id)
    if csv:
        print(client.glue_table_csv(pipeline_id), end="")
    else:
        _show(pipeline, as_json)
    if wait and pipeline["state"] != "succeeded":
        raise typer.Exit(1)


@app.command(epilog="Example: runyard pipeline kill 3")
def kill(pipeline_id: PipelineId) -> None:
    """Kill its jobs, and submit no more."""
    print(_headline(connect().kill_pipeline(pipeline_id)))


@app.command(epilog="Example: runyard pipeline retry 3 rte --checkpoint 3500")
def retry(
    pipeline_id: PipelineId,
    step: Annotated[str, typer.Argument(help="As `pipeline info` names it.")],
    checkpoint: Annotated[
        int | None, typer.Option(metavar="STEP", help="Default: each that it failed on.")
    ] = None,
) -> None:
    """Submit a new job for a step that failed or was killed."""
    print(_headline(connect().retry_pipeline_step(pipeline_id, step, checkpoint)))


def _launch(file: BinaryIO, scheme: str | None, wait: bool, dry_run: bool, as_json: bool) -> None:
    from runyard.spec import documents

    client, text = connect(), documents.read(file)
    plan = client.plan_pipeline(text, scheme=scheme)
    if dry_run and as_json:
        print_json(plan)
    elif dry_run:
        print(documents.dump({"name": plan["name"], "steps": plan["steps"]}), end="", flush=True)
    # After the steps, or they would scroll away.
    print_warnings(plan["warnings"])
    print(plan["summary"], file=sys.stderr)
    if not dry_run:
        _follow(client.start_pipeline(text, scheme=scheme), wait, as_json)


def _follow(pipeline: Row, wait: bool, as_json: bool) -> None:
    number = pipeline["id"]
    print(
        f"Pipeline {number} submitted: {pipeline['url']}",
        file=sys.stderr if as_json else sys.stdout,
        flush=True,
    )
    if not wait:
        if as_json:
            print_json(pipeline)
        return
    try:
        info(number, wait=True, as_json=as_json)
    except KeyboardInterrupt:
        print(f"\nPipeline {number} goes on. End it with `runyard pipeline kill {number}`.", file=sys.stderr)
        raise


def _headline(pipeline: Row) -> str:
    states = Counter(step["state"] for step in pipeline["steps"])
    tally = ", ".join(f"{count} {state}" for state, count in states.items())
    return f"Pipeline {pipeline['id']} {pipeline['state']}: {tally}."


def _show(pipeline: Row, as_json: bool) -> None:
    if as_json:
        print_json(pipeline)
        return
    keys = {"GROUP": "group", "STEP": "step", "JOB": "job", "STATE": "state", "MESSAGE": "message"}
    columns = {title: lambda step, key=key: step[key] or "" for title, key in keys.items()}
    steps = sorted(pipeline["steps"], key=lambda step: step["checkpoint"] or 0)
    print_listing(steps, columns, as_json=False, empty="")
    print(f"\n{_headline(pipeline)}")
    if rows := pipeline["table"]:
        print()
        scores = {title: partial(_score, title) for title in rows[0]["scores"]}
        print_listing(rows, {"Checkpoint": lambda row: row["checkpoint"], **scores}, as_json=False, empty="")
        if any(row["partial"] for row in rows):
            print("* Partial: tasks or seeds without a score are left out.")


def _score(title: str, row: Row) -> str:
    value = row["scores"][title]
    if title in row["missing"]:
        return "missing"
    return "--" if value is None else f"{value:.4f}{'*' if title in row['partial'] else ''}"

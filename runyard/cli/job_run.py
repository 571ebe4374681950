"""`runyard job run`: a template, a file and flags, in that order, make one spec."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from runyard.cli.common import AsJson, Team, connect, outcome, print_json
from runyard.errors import SpecError


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


def run(
    args: Annotated[list[str] | None, typer.Argument(metavar="[-- SCRIPT ARGUMENTS]")] = None,
    file: Annotated[str | None, _option("SPEC", "A YAML or JSON spec; - for stdin.", "--file", "-f")] = None,
    template: Annotated[str | None, _option("NAME", "Start from a saved template.")] = None,
    name: Annotated[str | None, _option("TEXT", "The job's name.", "--name", "-n")] = None,
    team: Team = None,
    cluster: Annotated[str | None, _option("NAME", "Where to run.")] = None,
    instance: Annotated[
        str | None, _option("NAME", "The size, such as cpu.2; default: the smallest.")
    ] = None,
    dataset: Annotated[list[str] | None, _option("NAME[:VERSION][:/MOUNT]", "Mount a dataset.")] = None,
    workspace: Annotated[list[str] | None, _option("NAME[:/MOUNT][:ro]", "Mount a workspace.")] = None,
    input: Annotated[
        list[str] | None,
        _option(
            "SOURCE[:/MOUNT]", "Mount job:ID, job:ID@STEP, job:ID@latest, job:ID/PATH or model:NAME:VERSION."
        ),
    ] = None,
    export_results: Annotated[str | None, _option("S3_URL", "Copy the results there at the end.")] = None,
    results: Annotated[str | None, _option("/MOUNT", "Where the job sees its results.")] = None,
    workdir: Annotated[str | None, _option("/PATH", "Where the job starts; default: its results.")] = None,
    command: Annotated[str | None, _option("LINE", "Run a shell line.", "--command", "-c")] = None,
    script: Annotated[str | None, _option("PATH", "Run a Python file under torchrun.")] = None,
    recipe: Annotated[str | None, _option("NAME", "Run a built-in recipe, such as causal-lm.")] = None,
    param: Annotated[list[str] | None, _option("NAME=VALUE", "Set a recipe parameter.")] = None,
    processes: Annotated[int | None, _option("N", "torchrun ranks; default: one per GPU, else 1.")] = None,
    port: Annotated[list[int] | None, _option("N", "Reserve a port and link to it.")] = None,
    env: Annotated[list[str] | None, _option("NAME=VALUE", "Set a variable.")] = None,
    secret: Annotated[list[str] | None, _option("VARIABLE=NAME", "Set a variable to a secret.")] = None,
    max_runtime: Annotated[str | None, _option("TIME", "Seconds, or as in 1d2h30m.")] = None,
    label: Annotated[list[str] | None, _option("TEXT", "Add a label.")] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait for the end; exit 1 unless it succeeds.")
    ] = False,
    follow: Annotated[bool, typer.Option("--follow", help="Like --wait, and print the log.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the spec and launch nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Launch a job. Flags override the file, which overrides the template.

    Example: runyard job run --name gpt2 --dataset wikitext:/data --recipe causal-lm --follow
    """
    from runyard.spec import JobSpec, flags

    try:
        params = flags.parse_pairs("params", param or [])
        variables = flags.parse_pairs("env", env or [])
        secrets = flags.parse_pairs("secrets", secret or [])
        inputs = [flags.parse_input(text) for text in input or []]
    except SpecError as error:
        raise typer.BadParameter(str(error)) from None
    options = {
        "name": name,
        "team": team,
        "cluster": cluster,
        "instance": instance,
        "datasets": [flags.parse_dataset(text) for text in dataset or []],
        "workspaces": [flags.parse_workspace(text) for text in workspace or []],
        "inputs": inputs,
        "results": results,
        "export_results": export_results,
        "workdir": workdir,
        "command": command,
        "script": script,
        "args": args,
        "recipe": recipe,
        "params": {key: flags.parse_param(text) for key, text in params.items()},
        "processes": processes,
        "ports": port,
        "env": variables,
        "secrets": secrets,
        "max_runtime": max_runtime,
        "labels": label,
    }
    given = {key: value for key, value in options.items() if value not in (None, [], {})}
    if not (given or file or template):
        raise typer.BadParameter("Give a spec with -f, a --template, or --name and something to run.")
    data = {}
    if template:
        saved = connect().template(template, team=team)
        data = {"team": saved["team"]} | saved["spec"]  # its dataset names mean that team's
    if file:
        data = flags.override(data, _read(file))
    spec = JobSpec.from_dict(flags.override(data, given))
    if not dry_run:
        _launch(spec.to_dict(), wait=wait or follow, follow=follow, as_json=as_json)
    elif as_json:
        print_json(spec.to_dict())
    else:
        print(spec.to_yaml(), end="")


def _read(file: str) -> dict[str, Any]:
    from runyard.spec import documents

    try:
        data = documents.load(sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes())
    except OSError as error:
        raise typer.BadParameter(f"Cannot read {file}: {error.strerror}.") from None
    if not isinstance(data, dict):
        raise SpecError({"spec": f"{file} must hold keys and values, such as `name: my-job`."})
    return data


def _launch(spec: dict[str, Any], *, wait: bool, follow: bool, as_json: bool) -> None:
    client = connect()
    job = client.submit(spec)
    messages = sys.stderr if as_json else sys.stdout
    print(f"Job {job['id']} submitted: {job['url']}", file=messages, flush=True)
    try:
        if follow:
            for text in client.logs(job["id"], follow=True):
                print(text, end="", file=messages, flush=True)
        if wait:
            job = client.wait(job["id"])
            cause = f" {job['diagnosis']['summary']}" if job["diagnosis"] else ""
            print(f"Job {job['id']} {outcome(job)}.{cause}", file=messages)
    except KeyboardInterrupt:
        print(f"\nJob {job['id']} goes on. End it with `runyard job kill {job['id']}`.", file=sys.stderr)
        raise
    if as_json:
        print_json(job)
    if wait and job["state"] != "succeeded":
        raise typer.Exit(1)

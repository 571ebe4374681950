"""`runyard job run`: a template, a file and flags, in that order, make one spec."""

import os
import sys
from typing import Annotated, Any

import typer

from runyard.cli.common import AsJson, Follow, Wait, connect, notices, outcome, print_json, printable
from runyard.cli.spec_options import SpecOptions, with_spec_options
from runyard.errors import RunyardError
from runyard.units import count_of


@with_spec_options
def run(
    options: SpecOptions,
    wait: Wait = False,
    follow: Follow = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the spec; the server does not check it.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Print what is likely to go wrong, and launch nothing.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Launch a job. Flags override the file, which overrides the template.

    Example: runyard job run --name gpt2 --dataset wikitext:/data --recipe causal-lm --follow
    """
    from runyard.spec import JobSpec, flags

    if check and dry_run:
        raise typer.BadParameter("Give --check or --dry-run, not both.")
    data = options.merged()
    if not (data or options.file):
        raise typer.BadParameter("Give a spec with -f, a --template, or something to run.")
    if "name" not in data and (name := flags.default_name(data, options.code)):
        data["name"] = name
    spec = JobSpec.from_dict(options.with_code_sent(JobSpec.from_dict(data).to_dict(), dry_run=dry_run))
    if check:
        _print_preflight(connect().check(spec), as_json=as_json)
        return
    if not dry_run:
        launch(spec.to_dict(), wait=wait or follow, follow=follow, as_json=as_json)
        return
    spec = JobSpec.from_dict(spec.to_dict() | {"team": spec.team or _default_team()})
    if as_json:
        print_json(spec.to_dict())
    else:
        print(spec.to_yaml(), end="")


def _print_preflight(report: dict[str, Any], *, as_json: bool) -> None:
    if as_json:
        print_json(report)
        return
    for key, heading in (("warnings", "Warning"), ("unchecked", "Not checked")):
        for each in report[key]:
            print(printable(f"{heading}: {each['field']}: {each['message']}"))
    count = len(report["warnings"])
    print(f"{count_of(count, 'warning') if count else 'No warnings'}. Nothing was launched.")


def _default_team() -> str | None:
    """The team that a launch would add. A dry run also works where no server is known."""
    try:
        return connect().default_team
    except RunyardError:
        return os.environ.get("RUNYARD_TEAM") or None


def launch(spec: dict[str, Any], *, wait: bool, follow: bool, as_json: bool) -> None:
    client = connect()
    job = client.submit(spec)
    if job.get("sweep"):
        _follow_sweep(job["sweep"], wait=wait, as_json=as_json)
        return
    wait = wait or job["state"] == "failed"  # as when its repository cannot be read
    messages = sys.stderr if as_json else sys.stdout
    print(f"Job {job['id']} submitted: {job['url']}", file=messages, flush=True)
    try:
        if follow:
            for text in client.logs(job["id"], follow=True):
                print(text, end="", file=messages, flush=True)
        if wait:
            job = client.wait(job["id"])
            for text in notices(job):
                print("Notice:", printable(text), file=sys.stderr)
            cause = " " + printable(job["diagnosis"]["summary"], keep="\n") if job["diagnosis"] else ""
            print(f"Job {job['id']} {outcome(job)}.{cause}", file=messages)
    except KeyboardInterrupt:
        print(f"\nJob {job['id']} goes on. End it with `runyard job kill {job['id']}`.", file=sys.stderr)
        raise
    if as_json:
        print_json(job)
    if wait and job["state"] != "succeeded":
        raise typer.Exit(1)


def _follow_sweep(sweep_id: int, *, wait: bool, as_json: bool) -> None:
    client, messages = connect(), sys.stderr if as_json else sys.stdout
    sweep = client.sweep(sweep_id)
    print(
        f"Sweep {sweep_id} submitted, with {count_of(len(sweep['jobs']), 'job')}: {sweep['url']}",
        file=messages,
        flush=True,
    )
    for job_id in sweep["jobs"] if wait else ():
        job = client.wait(job_id)
        print(f"Job {job_id} {outcome(job)}: {printable(job['name'])}", file=messages, flush=True)
    sweep = client.sweep(sweep_id)
    if as_json:
        print_json(sweep)
    if wait and set(sweep["states"]) != {"succeeded"}:
        raise typer.Exit(1)

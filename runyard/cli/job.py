"""Look at jobs, and end them."""

import re
import sys
from datetime import timedelta
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from runyard.cli import code, job_diagnosis
from runyard.cli.common import (
    AsJson,
    JobId,
    Last,
    OnlyTeam,
    Row,
    connect,
    group,
    local_time,
    newest_job_id,
    notices,
    outcome,
    print_facts,
    print_json,
    print_listing,
)
from runyard.cli.hardware_facts import hardware_facts
from runyard.cli.job_ports import port_facts

if TYPE_CHECKING:
    from runyard.client import Client

JobIdOrLast = Annotated[int | None, typer.Argument(metavar="[ID]", help="The job's number.")]

app = group("Launch, inspect and stop jobs.")
app.command(epilog="Example: runyard job stacks 12")(job_diagnosis.stacks)


@app.command("list", epilog="Example: runyard job list --state running")
def list_jobs(
    state: Annotated[str | None, typer.Option(help="Only jobs in this state.")] = None,
    mine: Annotated[bool, typer.Option("--mine", help="Only your own jobs.")] = False,
    team: OnlyTeam = None,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="Only this user's jobs.")] = None,
    label: Annotated[str | None, typer.Option(help="Only jobs with this label.")] = None,
    search: Annotated[str | None, typer.Option(help="Only jobs with this in their name.")] = None,
    sort: Annotated[
        str | None, typer.Option(help="metric:NAME or param:NAME; a minus before it puts the highest first.")
    ] = None,
    sweep: Annotated[int | None, typer.Option(metavar="ID", help="Only the jobs of this sweep.")] = None,
    limit: Annotated[int, typer.Option(min=0, help="At most this many; 0 for all.")] = 100,
    as_json: AsJson = False,
) -> None:
    """List jobs, newest first."""
    found = connect().jobs(
        state=state, mine=mine, team=team, user=user, label=label, search=search, sort=sort, sweep=sweep
    )
    jobs = list(islice(found, limit or None))
    on_several_clusters = len({job["cluster"] for job in jobs}) > 1
    print_listing(
        jobs,
        {
            "ID": lambda job: job["id"],
            "NAME": lambda job: job["name"],
            "STATE": outcome,
            **({sort.partition(":")[2]: lambda job: figure(job["sort_value"])} if sort else {}),
            **({"CLUSTER": lambda job: job["cluster"]} if on_several_clusters else {}),
            "INSTANCE": lambda job: job["instance"],
            "OWNER": lambda job: job["owner"],
            "SUBMITTED": lambda job: local_time(job["created_at"]),
        },
        as_json=as_json,
        empty="No jobs. Launch one with `runyard job run`.",
    )


@app.command(epilog="Example: runyard job info --last")
def info(
    job_id: JobIdOrLast = None,
    last: Last = False,
    as_json: AsJson = False,
) -> None:
    """Show one job."""
    from runyard.spec import documents

    client, job_id = _connect_to_job(job_id, last)
    job = client.job(job_id)
    if as_json:
        print_json(job)
        return
    copies = f"{replicas} x " if (replicas := job["spec"].get("replicas", 1)) > 1 else ""
    facts = [
        ("Job", f"{job['id']}  {job['name']}"),
        ("State", outcome(job)),
        ("Failed phase" if job["diagnosis"] else "Phase", job["phase"]),
        *job_diagnosis.diagnosis_facts(job),
        *(("Notice", text) for text in notices(job)),
        ("No answer since", local_time(job["stale_since"]) if job["stale_since"] else ""),
        ("Progress", _progress(job)),
        ("Waiting", job["waiting_for"]),
        *_queue_facts(job.get("queue") or {}),
        ("Runs on", f"{copies}{job['instance']} in {job['cluster']}"),
        *hardware_facts(job),
        *_replica_facts(job.get("replicas", [])),
        ("Sweep", job.get("sweep")),
        *code.facts(job),
        ("Image", _image(job)),
        ("Owner", f"{job['owner']} ({job['team']})"),
        ("Submitted", local_time(job["created_at"])),
        ("Started", local_time(job["started_at"])),
        ("Ended", local_time(job["ended_at"])),
        *port_facts(job),
        *((link["name"], link["url"]) for link in job["links"]),
        ("Page", job["url"]),
    ]
    print_facts(facts)
    job_diagnosis.print_evidence(job)
    print(f"\n{documents.dump(job['spec'])}", end="")


def _connect_to_job(job_id: int | None, last: bool) -> tuple["Client", int]:
    if last == (job_id is not None):
        raise typer.BadParameter("Give a job's ID or --last.")
    client = connect()
    return client, newest_job_id(client) if job_id is None else job_id


def figure(value: float | str | None) -> str:
    return "-" if value is None else value if isinstance(value, str) else f"{value:.6g}"


def _queue_facts(queue: Row) -> list[tuple[str, str]]:
    if not queue.get("blocker"):
        return []
    smaller = queue["smaller_instance"]
    return [
        ("Place", f"{queue['place']} of {queue['waiting']}" if queue["place"] else ""),
        (
            "Estimated start",
            local_time(queue["estimated_start"]) if queue["estimated_start"] else "not known",
        ),
        ("Smaller", f"{smaller} would start now" if smaller else ""),
    ]


def _replica_facts(replicas: list[Row]) -> list[tuple[str, str]]:
    def end(replica: Row) -> str:
        ended = f"exit code {replica['exit_code']}" if replica["cause"] == "exit" else replica["cause"]
        return f", {ended}" if ended else ""

    if len(replicas) == 1:
        return [("Node", replicas[0]["node"])]
    several = any(each["index"] for each in replicas)
    return [
        (
            f"Attempt {each['attempt']}" + (f", replica {each['index']}" if several else ""),
            each["node"] + end(each),
        )
        for each in replicas
    ]


def _progress(job: Row) -> str:
    if not (progress := job.get("progress")):
        return ""
    left = progress["seconds_left"] if job["state"] == "running" else None
    done = f"step {progress['step']:,} of {progress['total']:,}"
    return f"{done}, about {timedelta(seconds=round(left))} left" if left else done


def _image(job: Row) -> str:
    pins = job["resolved"].get("image")
    if not pins:
        return str(job["spec"].get("image", ""))
    return f"{pins['name']}, {pins.get('digest') or 'built on the node'}"


@app.command(epilog="Example: runyard job logs 12 --follow")
def logs(
    job_id: JobIdOrLast = None,
    last: Last = False,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the job ends.")] = False,
    rank: Annotated[int | None, typer.Option(min=0, help="Only this torchrun rank.")] = None,
    replica: Annotated[int | None, typer.Option(min=0, help="Of this replica. Default: the first.")] = None,
    attempt: Annotated[int | None, typer.Option(min=1, help="Of this attempt. Default: the newest.")] = None,
    search: Annotated[str | None, typer.Option(help="Only lines that hold this, in any letter case.")] = None,
) -> None:
    """Print a job's output."""
    if search and follow:
        raise typer.BadParameter("Give --search or --follow. To watch for a text, pipe --follow into grep.")
    client, job_id = _connect_to_job(job_id, last)
    if search:
        for line in client.search_logs(job_id, search, rank=rank, replica=replica, attempt=attempt):
            print(re.sub(r"\x1b\[[0-9;:]*m", "", line["text"]))
        return
    for text in client.logs(job_id, rank=rank, follow=follow, replica=replica, attempt=attempt):
        sys.stdout.write(text)
        sys.stdout.flush()
    job = client.job(job_id)
    if job["reason"] == "setup" and job["diagnosis"]:  # it never ran, so its log cannot say why
        print(job["diagnosis"]["summary"], file=sys.stderr)


@app.command(epilog="Example: runyard job tensorboard 12")
def tensorboard(job_id: JobId) -> None:
    """Serve TensorBoard on a job's results, and print its address."""
    print(connect().open_tensorboard(job_id)["ports"][0]["url"])


@app.command(epilog="Example: runyard job kill 12 --wait")
def kill(
    job_id: JobId,
    wait: Annotated[bool, typer.Option("--wait", help="Return once its processes are gone.")] = False,
) -> None:
    """Stop a job: SIGTERM, then SIGKILL after the grace period."""
    client = connect()
    job = client.kill(job_id)
    print(f"Job {job_id}: {outcome(client.wait(job_id) if wait else job)}")


@app.command(epilog="Example: runyard job preempt 12")
def preempt(job_id: JobId) -> None:
    """Have a resumable or restartable job give up its slots, and stay paused."""
    print(f"Job {job_id}: {outcome(connect().preempt(job_id))}")


@app.command(epilog="Example: runyard job resume 12")
def resume(job_id: JobId) -> None:
    """Queue a paused job again."""
    client = connect()
    was = client.job(job_id)["state"]
    aside = "" if was in ("paused", "stopping") else ". It was not paused."
    print(f"Job {job_id}: {outcome(client.resume(job_id))}{aside}")

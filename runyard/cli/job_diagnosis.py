"""Why a job failed, what was found in it, and where its ranks are."""

from runyard.cli.common import AsJson, JobId, Row, connect, print_json, printable
from runyard.units import format_duration


def stacks(job_id: JobId, as_json: AsJson = False) -> None:
    """Show where each rank of a running job is, with the equal stacks together."""
    picture = connect().stacks(job_id)
    if as_json:
        print_json(picture)
        return
    print(printable(" ".join([picture["summary"], *picture["gaps"]])))
    for group in picture["groups"]:
        print(f"\n{group['name']}{', the odd one' if group['odd'] else ''}:")
        for frame in group["frames"]:
            print(printable(f"  {frame['function']}  {frame['file']}:{frame['line']}"))


def diagnosis_facts(job: Row) -> list[tuple[str, str]]:
    found = job["diagnosis"] or {}
    is_unknown = found.get("cause") == "unknown"
    facts = [
        ("Cause", found.get("summary", "") + (" The cause is unknown." if is_unknown else "")),
        ("What to do", found.get("advice", "")),
    ]
    if fix := found.get("fix"):
        form = job["url"].replace(f"/jobs/{job['id']}/", f"/jobs/new/?clone={job['id']}&fix=1")
        facts.append(("Fix", f"{fix['label']}: {form}"))
    spent = job.get("time_spent", {})
    parts = (
        f"{part.replace('_', '-')} {format_duration(seconds)}"
        for part, seconds in spent.items()
        if seconds >= 0.5
    )
    return [*facts, ("Time", ", ".join(parts))]


def print_evidence(job: Row) -> None:
    if lines := (job["diagnosis"] or {}).get("lines"):
        print("\n" + "\n".join(f"  | {printable(line['text'])}" for line in lines))

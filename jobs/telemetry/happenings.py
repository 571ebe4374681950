"""Store the events of a replica that are not points."""

from datetime import UTC, datetime

from jobs import hints
from jobs.runs import lifecycle, parameters
from jobs.runs.models import Checkpoint, Event, Replica
from jobs.telemetry.models import Feed, Text
from jobs.telemetry.records import Record


def store(replica: Replica, feed: Feed, record: Record) -> str | None:
    """Call with the job locked. Returns the feed's mark that it moves, if any."""
    job_id = replica.attempt.job_id
    match record["type"]:
        case "progress":
            feed.progress = {key: record[key] for key in ("step", "total", "seconds_left", "time")}
            return "progress"
        case "text":
            content = {"time": _time(record), "text": storable(record["text"])}
            Text.objects.bulk_create(
                [Text(job_id=job_id, name=record["name"], step=record["step"], **content)],
                update_conflicts=True,
                unique_fields=["job", "step", "name"],
                update_fields=list(content),
            )
            return "texts"
        case "checkpoint":
            # A script that overwrites one file leaves one checkpoint, at its latest step.
            saved = {"attempt": replica.attempt.number, "step": record["step"], "created_at": _time(record)}
            Checkpoint.objects.update_or_create(job_id=job_id, path=storable(record["path"]), defaults=saved)
            return "checkpoints"
        case "params":
            parameters.note(
                job_id, {storable(name): storable(text) for name, text in record["values"].items()}
            )
        case "pace":
            pace = {key: value for key, value in record.items() if key not in ("type", "offset")}
            Feed.objects.filter(pk=feed.pk).update(pace=pace)
        case "phase":
            lifecycle.enter_phase(lifecycle.locked(job_id), record["name"])
        case "resolved":
            lifecycle.add_pins(lifecycle.locked(job_id), record["values"])
        case "started":
            lifecycle.note_start(replica, _time(record))
        case "ports":
            Replica.objects.filter(pk=replica.pk).update(answering=record["answering"])
            hints.announce(hints.state_changed, job_id=job_id)
        case "link":
            job = lifecycle.locked(job_id)
            job.links[storable(record["name"])] = storable(record["url"])
            job.save(update_fields=["links"])
            hints.announce(hints.state_changed, job_id=job_id)
        case "notice":
            if Event.objects.get_or_create(job_id=job_id, state="", message=storable(record["text"]))[1]:
                hints.announce(hints.state_changed, job_id=job_id)
    return None


def storable(text: str) -> str:
    """Text from a job may hold what no database takes."""
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")


def _time(record: Record) -> datetime:
    return datetime.fromtimestamp(record["time"], UTC)

"""A job's settings as names and values: those in its spec, and those that it reports as it runs."""

import json
import math
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from jobs.runs.models import Job, Label, Parameter

_MOST = 500
_FLAG = re.compile(r"--([A-Za-z][\w.-]*)(?:=(.*))?|\+{0,2}([A-Za-z_][\w./]*)=(.*)", re.DOTALL)
_ENDS_VALUES = re.compile(r"--?[A-Za-z-].*|[|&;<>]+", re.DOTALL)


def index(job: Job) -> None:
    """Call as the job is submitted."""
    note(job.pk, of_spec(job.spec, job.resolved, job.instance.name))
    Label.objects.bulk_create(Label(job=job, text=text) for text in set(job.spec.get("labels", [])))


def note(job_id: int, values: Mapping[str, str]) -> None:
    Parameter.objects.bulk_create(
        [Parameter(job_id=job_id, **as_row(name, text)) for name, text in values.items()],
        update_conflicts=True,
        unique_fields=["job", "name"],
        update_fields=["text", "number"],
    )


def as_row(name: str, text: str) -> dict[str, Any]:
    number = math.nan
    with suppress(ValueError):
        number = float(text)
    return {"name": name[:250], "text": text[:500], "number": number if math.isfinite(number) else None}


def of_spec(spec: Mapping[str, Any], resolved: Mapping[str, Any], instance: str) -> dict[str, str]:
    found: dict[str, Any] = {"instance": instance, "processes": resolved.get("processes")}
    found |= {key: spec.get(key) for key in ("recipe", "script", "command", "image")}
    found["commit"] = resolved.get("code", {}).get("commit")
    found |= {f"dataset.{each['name']}": each["version"] for each in resolved.get("datasets", [])}
    found |= {f"env.{name}": text for name, text in spec.get("env", {}).items()}
    found |= _flags(spec.get("args") or _words(spec.get("command") or ""))
    found |= resolved.get("params", {})
    given = [(name[:250], value) for name, value in found.items() if value is not None][:_MOST]
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in given}


def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command.replace("\\\n", " ").replace("\n", " ; "), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    with suppress(ValueError):
        return list(lexer)
    return []


def _flags(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """`--lr 0.1`, `--lr=0.1`, `--amp` and Hydra's `lr=0.1`. As to argparse, a dash is an underscore."""
    for word, following in zip(words, [*words[1:], ";"], strict=False):
        if match := _FLAG.fullmatch(word):
            value = match[2] if match[1] else match[4]
            if value is None:
                value = (
                    "true" if _ENDS_VALUES.fullmatch(following) or _FLAG.fullmatch(following) else following
                )
            yield (match[1] or match[3]).replace("-", "_"), value

"""What the job writes can be written, and outlasts the job."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress

from jobs.runs.preflight.findings import Finding, Unchecked
from jobs.runs.preflight.mentions import Mention
from jobs.runs.preflight.roles import Role
from jobs.runs.preflight.trees import Unknowable
from jobs.runs.preflight.view import Place, View
from jobs.storage.volumes import quoted
from training.supervisor.paths import overlap


def check(view: View, mentions: list[Mention]) -> Iterator[Finding]:
    for mention in mentions:
        if mention.role in (Role.OUTPUT, Role.EITHER, Role.SCRATCH) and (finding := _check(view, mention)):
            yield finding


def _check(view: View, mention: Mention) -> Finding | None:
    path, shown = mention.path, quoted(mention.text)
    advice = f"Write it under {quoted(view.spec.results)}, or add it to the job's outputs."
    if path is None:
        is_named = any(
            overlap(posixpath.normpath(mention.text), posixpath.normpath(each)) for each in view.spec.outputs
        )
        if mention.role is not Role.OUTPUT or is_named:
            return None
        message = (
            f"Whether {shown} is kept, since its folder is not known. To be sure, add it to the outputs."
        )
        return Unchecked("output_lost", mention.field, message)
    place = view.place_of(path)
    if place and not place.writable:
        return None if mention.role is Role.EITHER else _read_only(view, mention, place, path)
    if any(overlap(path, output) for output in view.outputs()) or (not place and view.is_special(path)):
        return None
    if not place and not view.is_temporary(path) and view.is_sealed and mention.role is not Role.EITHER:
        message = f"{shown} lies under no mount, so the job cannot write there. {advice}"
        return Finding("output_read_only", mention.field, message)
    if mention.is_last and (cause := _why_lost(view, mention, place, path)):
        return Finding("output_lost", mention.field, f"{shown} {cause}. {advice}")
    return None


def _why_lost(view: View, mention: Mention, place: Place | None, path: str) -> str:
    is_output = mention.role is Role.OUTPUT
    if place:
        # With no outputs named, what a job writes among its code is rescued.
        is_lost = is_output and place.kind == "code" and view.spec.outputs
        return "lies in the copy of the code, of which only the outputs are kept" if is_lost else ""
    if view.is_temporary(path):
        # Where it starts empty, there is nothing to read.
        is_written = is_output or (mention.role is Role.EITHER and mention.is_first and view.is_sealed)
        return "lies in a temporary folder, which is not kept when the job ends" if is_written else ""
    return (
        "lies in the container, which is removed when the job ends" if is_output and view.spec.image else ""
    )


def _read_only(view: View, mention: Mention, place: Place, path: str) -> Finding | None:
    with suppress(Unknowable):
        if mention.role is Role.OUTPUT and place.find(path)[0] == "file":
            return None  # an earlier job's output, to be scored
    other_way = ", or mount the workspace with mode rw" if place.kind == "workspace" else ""
    message = (
        f"{quoted(mention.text)} lies in the {place.kind} at {quoted(place.target)}, which is read-only. "
        f"Write it under {quoted(view.spec.results)}{other_way}."
    )
    return Finding("output_read_only", mention.field, message)

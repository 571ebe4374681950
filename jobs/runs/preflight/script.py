"""The script exists, and compiles if it is Python."""

from collections.abc import Iterator

from jobs.runs.preflight import syntax
from jobs.runs.preflight.calls import Call
from jobs.runs.preflight.findings import Finding, Unchecked
from jobs.runs.preflight.mentions import PLAIN
from jobs.runs.preflight.near import did_you_mean
from jobs.runs.preflight.trees import Unknowable, why_unchecked
from jobs.runs.preflight.view import Place, View, absolute
from jobs.storage.volumes import quoted

_MAX_SCRIPTS = 5


def check(view: View, calls: list[Call]) -> Iterator[Finding]:
    named = [
        call for call in calls if call.script and (call.field == "script" or PLAIN.fullmatch(call.script))
    ]
    for call in named[:_MAX_SCRIPTS]:
        try:
            yield from _check(view, call)
        except (Unknowable, OSError) as error:
            reason = why_unchecked(error)
            yield Unchecked(
                "script_missing", call.field, f"The script {quoted(call.script)}, since {reason}."
            )
    if view.spec.command and (not (calls and calls[-1].is_last) or any(call.is_opaque for call in calls)):
        yield Unchecked("command", "command", "What the command does beyond its first simple commands.")


def _check(view: View, call: Call) -> Iterator[Finding]:
    if (path := absolute(call.script, call.start)) is None:
        raise Unknowable(view.why_no_folder)
    place = view.place_of(path)
    if not place and (reason := view.why_unknown(path)):
        raise Unknowable(reason)
    kind, found = place.find(path) if place else ("missing", "")
    may_be_made = not call.is_first and (place.writable if place else view.is_temporary(path))
    if kind == "missing" and may_be_made:
        raise Unknowable("an earlier command may make it")
    if kind == "missing":
        start = None if call.script.startswith("/") else call.start
        advice = did_you_mean(view, path, start) or _advice(view, place)
        yield Finding("script_missing", call.field, f"The script {quoted(path)} does not exist. {advice}")
    elif place and kind == "file" and call.is_python and path.endswith(".py"):
        is_ours = view.has_our_python and call.has_default_python
        yield from syntax.check(call.field, call.script, place.tree.read(found), is_our_python=is_ours)


def _advice(view: View, place: Place | None) -> str:
    if place and place.kind == "code":
        if view.spec.code and view.spec.code.repository:
            return "Is it committed and pushed?"
        return "It is not in the folder that was sent. Does .gitignore leave it out?"
    if place and place.kind != "results":
        return f"Upload it to the {place.kind} at {quoted(place.target)}, or correct the path."
    return (
        "A job sees only its code and mounts: give a repository, send your folder with --code, "
        "or mount a workspace that has the script."
    )

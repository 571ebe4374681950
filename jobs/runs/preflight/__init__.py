"""What is likely to go wrong with a job, told before it queues. Nothing is run, queued or stored."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from jobs.accounts.models import User
from jobs.runs.preflight import dashes, disk, outputs, paths, script, tokens
from jobs.runs.preflight.calls import calls_of
from jobs.runs.preflight.findings import Finding, Report, Unchecked
from jobs.runs.preflight.mentions import mentions_of
from jobs.runs.preflight.view import view_of
from jobs.runs.resolution import resolve
from runyard.spec import JobSpec

__all__ = ["Finding", "Report", "check"]

_MAX_OF_A_CHECK = 20


def check(user: User, spec: JobSpec) -> Report:
    """Raises what a launch would raise for a spec that is refused."""
    view = view_of(spec, resolve(user, spec))
    calls = calls_of(spec, view.start)
    mentions = mentions_of(spec, calls, view.start)
    pasted = tokens.find(spec)
    checks: list[Iterable[Finding]] = [
        tokens.check(pasted),
        view.findings,
        script.check(view, calls),
        dashes.check(calls),
        paths.check(view, mentions),
        outputs.check(view, mentions),
        disk.check(),
    ]
    # A path or a variable's name may hold a token too.
    found = dict.fromkeys(
        replace(each, field=tokens.masked(each.field, pasted), message=tokens.masked(each.message, pasted))
        for findings in checks
        for each in islice(findings, _MAX_OF_A_CHECK)
    )
    return Report(
        warnings=[each for each in found if not isinstance(each, Unchecked)],
        unchecked=[each for each in found if isinstance(each, Unchecked)],
    )

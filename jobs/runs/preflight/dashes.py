"""No option has the long dash that web pages and word processors make of `--`."""

import re
from collections.abc import Iterator

from jobs.runs.preflight.calls import Call
from jobs.runs.preflight.findings import Finding
from jobs.storage.volumes import quoted

_LONG_DASHED = re.compile("-?[\u2010-\u2015\u2212]{1,2}-?([A-Za-z][\\w.-]{0,100})(=.*)?")


def check(calls: list[Call]) -> Iterator[Finding]:
    for call in calls:
        if call.program in ("echo", "printf"):
            continue
        for field, word in call.arguments:
            if found := _LONG_DASHED.fullmatch(word):
                written = quoted(word.partition("=")[0])
                meant = quoted(("--" if found[1][1:] else "-") + found[1])
                yield Finding("long_dash", field, f"{written} has a typographic dash. Did you mean {meant}?")

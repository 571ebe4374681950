"""Compile a script without running it. That takes a process, since a file can exhaust the compiler."""

import json
import sys
from collections.abc import Iterator
from functools import lru_cache

from jobs.runs.preflight import children
from jobs.runs.preflight.findings import Finding, Unchecked
from jobs.runs.preflight.trees import MAX_BYTES, Unknowable
from jobs.storage.volumes import quoted

# Given bytes, `compile` honours the encoding line and a byte order mark.
_COMPILER = """
import json, resource, sys
for limit, most in (resource.RLIMIT_CORE, 0), (resource.RLIMIT_CPU, 5), (resource.RLIMIT_AS, 512 << 20):
    try:
        resource.setrlimit(limit, (most, most))
    except (OSError, ValueError):
        pass
try:
    compile(sys.stdin.buffer.read(), "<script>", "exec")
except (SyntaxError, ValueError) as error:
    text = getattr(error, "msg", str(error))[:150]
    print(json.dumps([text, getattr(error, "lineno", 0), isinstance(error, IndentationError)]))
"""
_VERSION = "Python {}.{}".format(*sys.version_info)


def check(field: str, name: str, source: bytes, *, is_our_python: bool) -> Iterator[Finding]:
    try:
        fault = _fault(source)
    except Unknowable as reason:
        yield Unchecked("script_syntax", field, f"Whether {quoted(name)} compiles, since {reason}.")
        return
    if fault is None:
        return
    text, line, is_indentation = fault
    text = quoted(text)[1:-1].rstrip(".") + (f" (line {line})" if line else "")
    # Wrong indentation is wrong in every Python. Anything else may be the syntax of a newer one.
    if is_our_python or is_indentation:
        yield Finding(
            "script_syntax", field, f"{quoted(name)} does not compile in {_VERSION}: {text}. Mend it."
        )
    else:
        message = (
            f"Whether {quoted(name)} compiles, since the job's Python may differ. {_VERSION} says: {text}."
        )
        yield Unchecked("script_syntax", field, message)


@lru_cache(maxsize=16)
def _fault(source: bytes) -> tuple[str, int | None, bool] | None:
    if len(source) > MAX_BYTES:
        raise Unknowable("it is larger than 1 MiB")
    answer = children.output_of([sys.executable, "-I", "-S", "-c", _COMPILER], {}, 4096, source)
    if answer is None:
        raise Unknowable("that takes too much time or memory")
    return tuple(json.loads(answer)) if answer else None

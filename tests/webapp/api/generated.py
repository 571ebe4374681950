"""Requests for an operation of the OpenAPI schema: those of schemathesis, and variations on a good one."""

import json
from itertools import product
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from hypothesis import Phase, given, settings
from schemathesis import GenerationMode

NO_BODY = b""
TEXTS = ["a\0b", "a\ud800", "x" * 5000, "", "../²\n"]
NUMBERS = [2**31, 2**63, -(2**63) - 1, 10**400]
ODDITIES = [None, [[]], {"\0\ud800": {}}, float("inf")]
DOCUMENTS = [b"[]", b"null", b"1", b"\xff", b"[" * 100_000, b'{"a":' * 600 + b"1" + b"}" * 600, b"9" * 5000]


class Call(NamedTuple):
    method: str
    route: str
    ids: dict[str, Any]
    query: dict[str, Any]
    body: Any = NO_BODY

    @property
    def url(self):
        ids = {name: quote(str(value), errors="surrogatepass") for name, value in self.ids.items()}
        return f"{self.route.format_map(ids)}?{urlencode(self.query, doseq=True, errors='surrogatepass')}"

    @property
    def content(self):
        return self.body if isinstance(self.body, bytes) else json.dumps(self.body).encode()


def calls(operation, good, examples):
    """`good` succeeds. Most of what is generated is refused at once, so each field is also varied alone."""
    valid, invalid = (_covering(operation, mode) for mode in GenerationMode)
    yield from (_as_call(case, good) for case in [*valid, *invalid, *_random(operation, examples)])
    yield from _with_one_awkward_value(good, [_as_call(case, good) for case in valid])
    if operation.body:
        yield from (good._replace(body=document) for document in DOCUMENTS)


def _covering(operation, mode):
    """Each keyword's boundaries."""
    schema = operation.schema
    cases = schema.iter_coverage_cases(
        operation, generation_modes=[mode], generation_config=schema.config.generation
    )
    return [case for case in cases if case.method.upper() == operation.method.upper()]


def _random(operation, examples):
    cases = []
    for mode in GenerationMode if operation.body or operation.query else ():

        @settings(max_examples=examples, phases=[Phase.generate])
        @given(operation.as_strategy(mode))
        def collect(case):
            cases.append(case)

        collect()
    return cases


def _as_call(case, good):
    body = getattr(case.body, "data", case.body)  # bytes come wrapped
    has_body = isinstance(body, dict | list | str | bytes | int | float | None)
    return good._replace(query=dict(case.query or {}), body=body if has_body else NO_BODY)


def _with_one_awkward_value(good, valid):
    fields = {}
    for call, part in product([good, *valid], ("ids", "query", "body")):
        usual, own = getattr(good, part), getattr(call, part)
        for path, leaf in _leaves(own) if own and isinstance(own, dict) else ():
            fields.setdefault((part, path), (_grafted(usual, own, path), leaf))
    for (part, path), (mixed, leaf) in fields.items():
        for value in [leaf, *_awkward(leaf, in_json=part == "body")]:
            yield good._replace(**{part: _with(mixed, path, value)})


def _grafted(usual, own, path):
    """What is usual, with as little of `own` as gives it that path."""
    if not (path and isinstance(usual, dict) and isinstance(own, dict)):
        return own
    return usual | {path[0]: _grafted(usual.get(path[0]), own[path[0]], path[1:])}


def _leaves(value, path=()):
    if not value or not isinstance(value, dict | list):
        yield path, value
    else:
        for key, inner in value.items() if isinstance(value, dict) else [(0, value[0])]:
            yield from _leaves(inner, (*path, key))


def _awkward(usual, in_json):
    is_number = isinstance(usual, int | float)
    return [*(NUMBERS if is_number else TEXTS), "9" * 30, *(ODDITIES if in_json else ())]


def _with(whole, path, value):
    if not path:
        return value
    changed = whole.copy()
    changed[path[0]] = _with(whole[path[0]], path[1:], value)
    return changed

"""What changes in a request on its way to a job, and in the answer on its way back."""

import re
from collections.abc import Iterable

from jobs.accounts.actions.tokens import PREFIX as TOKEN_PREFIX
from webapp.proxy.origins import OWN_PATHS, PortOrigin
from webapp.proxy.visit import Headers, Visit

# For a program that needs Authorization for the app itself.
TOKEN_HEADER = b"x-runyard-token"

_HOP_BY_HOP = {
    *(b"connection", b"keep-alive", b"proxy-connection", b"te", b"trailer", b"transfer-encoding", b"upgrade"),
    *(b"proxy-authenticate", b"proxy-authorization"),
}
_NOT_FOR_THE_JOB = {
    *(b"host", b"expect", b"content-length", b"forwarded", b"x-real-ip", b"x-csrftoken", TOKEN_HEADER),
}
_NOT_FROM_THE_JOB = {
    *(b"date", b"server"),  # uvicorn adds its own
    # These reach beyond the origin: to its whole domain, to the host's other ports, or into a TLS proxy.
    *(b"clear-site-data", b"strict-transport-security", b"alt-svc", b"x-accel-redirect"),
    # It would let another job's page read what the browser has cached.
    *(b"access-control-allow-origin", b"cross-origin-resource-policy"),
}
_KEEP_APART = [
    (b"content-security-policy", b"frame-ancestors 'self'"),
    (b"cross-origin-resource-policy", b"same-origin"),
]
_OUR_COOKIE = re.compile(
    rb"\s*(__host-|__secure-)?runyard_(session|csrf|browser|port|visitor)_", re.IGNORECASE
)
_LOOPBACK = r"localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]"


def for_the_job(visit: Visit) -> Headers:
    """The app sees a visitor of its own localhost, which passes the host checks of Jupyter and others."""
    outside, inside = str(visit.origin).encode(), b"localhost:%d" % visit.origin.port
    headers = [(b"host", inside)]
    for name, value in _end_to_end(visit.scope["headers"]):
        if name in _NOT_FOR_THE_JOB or name.startswith(b"x-forwarded-"):
            continue
        if name == b"authorization" and f" {TOKEN_PREFIX}".encode() in value:
            continue
        if name == b"cookie":
            value = b";".join(pair for pair in value.split(b";") if not _OUR_COOKIE.match(pair)).strip()
            if not value:
                continue
        elif name == b"referer":
            if not value.startswith(outside + b"/") or value.startswith(outside + OWN_PATHS.encode()):
                continue
            value = b"http://" + inside + value.removeprefix(outside)
        elif name == b"origin" and value == outside:
            value = b"http://" + inside
        headers.append((name, value))
    if visit.header(b"transfer-encoding"):
        headers.append((b"transfer-encoding", b"chunked"))
    elif length := visit.header(b"content-length"):
        headers.append((b"content-length", length.encode()))
    headers += [
        (b"x-forwarded-host", visit.origin.host.encode()),
        (b"x-forwarded-proto", visit.origin.scheme.encode()),
    ]
    if visit.is_websocket:
        return _capitalised([*headers, (b"connection", b"Upgrade"), (b"upgrade", b"websocket")])
    return _capitalised([*headers, (b"connection", b"close")])


def for_the_visitor(origin: PortOrigin, answer: Headers) -> Headers:
    names = {name for name, _ in answer}
    headers = []
    for name, value in _end_to_end(answer):
        if name in _NOT_FROM_THE_JOB or (name == b"content-length" and b"transfer-encoding" in names):
            continue
        if name == b"set-cookie":
            pair, *attributes = value.split(b";")
            if _OUR_COOKIE.match(pair.lstrip(b"= \t")):  # a browser sends a nameless cookie as its value
                continue
            kept = [one for one in attributes if one.partition(b"=")[0].strip().lower() != b"domain"]
            value = b";".join([pair, *kept])
        elif name in (b"location", b"content-location", b"refresh"):
            value = _seen_from_outside(origin, value)
        headers.append((name, value))
    if b"cross-origin-opener-policy" not in names:
        headers.append((b"cross-origin-opener-policy", b"same-origin-allow-popups"))
    return headers + _KEEP_APART


def _seen_from_outside(origin: PortOrigin, value: bytes) -> bytes:
    port = f":{origin.port}" if origin.port != 80 else "(?::80)?"
    own_address = rf"^([0-9]+\s*;\s*url=)?(?:https?:)?//(?:{_LOOPBACK}){port}(?=[/?#]|$)".encode()
    return re.sub(own_address, lambda match: (match[1] or b"") + str(origin).encode(), value, flags=re.I)


def _end_to_end(headers: Headers) -> Iterable[tuple[bytes, bytes]]:
    named = b",".join(value for name, value in headers if name == b"connection").lower().split(b",")
    dropped = _HOP_BY_HOP | {name.strip() for name in named}
    return ((name, value) for name, value in headers if name not in dropped)


def _capitalised(headers: Headers) -> Headers:
    """As browsers write them. Case should not matter, but to small hand-written servers it does."""
    return [(name.title().replace(b"Websocket", b"WebSocket"), value) for name, value in headers]

"""What the proxy says itself: a page to a browser, and JSON to a program."""

import json
from dataclasses import dataclass
from functools import cache

from django.conf import settings
from django.template.loader import render_to_string

from webapp.proxy.admission import Refusal
from webapp.proxy.visit import Headers, Visit

RETRY_SECONDS = 1


@dataclass(frozen=True)
class Page:
    status: int
    heading: str
    text: str  # may name {job} and {port}

    def explanation(self, job_id: int, port: int) -> str:
        return self.text.format(job=job_id, port=port)


REFUSALS = {
    Refusal.UNKNOWN_VISITOR: Page(
        401,
        "Not signed in",
        "In a browser, load the page again. From a program, send a valid API token as Authorization: Bearer.",
    ),
    Refusal.NO_SUCH_PORT: Page(404, "No such port", "No job of your teams exposes a port at this address."),
    Refusal.NOT_ALLOWED: Page(
        403,
        "Not allowed",
        "The ports of job {job} open for its owner and, if it was launched with access: team, "
        "for the team's members. They never open for viewers.",
    ),
    Refusal.ENDED: Page(
        410, "The job has ended", "Job {job} has ended. Its page has the log and the results."
    ),
    Refusal.NOT_STARTED: Page(503, "Not answering yet", "Job {job} is still queued or starting."),
}
ANSWERING = Page(200, "Answering", "Port {port} of job {job} answers.")
NOT_ANSWERING = Page(
    503, "Not answering yet", "Nothing listens on port {port} of job {job} yet. Its log may name another."
)
BAD_ANSWER = Page(
    502, "No usable answer", "Port {port} of job {job} did not answer in HTTP. See the job's log."
)
BAD_REQUEST = Page(400, "Bad request", "The request is not valid HTTP/1.1.")
FROM_ELSEWHERE = Page(403, "Not allowed", "A page of another site or job may not use this port.")
STALE_TICKET = Page(
    403,
    "This link has expired",
    "It works once, for a minute, and only in the browser that asked for it, which must accept cookies.",
)


async def show(visit: Visit, page: Page, retry_at: str = "") -> None:
    explanation = page.explanation(visit.origin.job_id, visit.origin.port)
    waits = page.status == 503
    headers = [(b"retry-after", b"%d" % RETRY_SECONDS)] if waits else []
    if page.status == 401:
        headers.append((b"www-authenticate", b"Bearer"))
    if "text/html" in visit.header(b"accept"):
        context = {"heading": page.heading, "explanation": explanation, "retry_at": retry_at}
        body = render_to_string("ports/notice.html", context | {"waits": waits, "theme": _theme()})
        await _answer(visit, page.status, b"text/html; charset=utf-8", body, headers)
    else:
        await _answer(visit, page.status, b"application/json", json.dumps({"detail": explanation}), headers)


async def redirect(visit: Visit, url: str, cookie: tuple[bytes, bytes]) -> None:
    hint = "A browser signs in from here. From a program, send an API token as Authorization: Bearer.\n"
    await _answer(visit, 302, b"text/plain", hint, [(b"location", url.encode()), cookie])


async def _answer(visit: Visit, status: int, kind: bytes, text: str, headers: Headers) -> None:
    body = text.encode()
    headers = [
        *headers,
        (b"content-type", kind),
        (b"content-length", b"%d" % len(body)),
        (b"cache-control", b"no-store"),
        (b"referrer-policy", b"no-referrer"),
        (b"content-security-policy", b"frame-ancestors 'self'"),
    ]
    await visit.send({"type": "http.response.start", "status": status, "headers": headers})
    await visit.send({"type": "http.response.body", "body": body})


@cache
def _theme() -> str:
    """Inlined, since /static/ on this origin is the job's."""
    return (settings.RUNYARD_STATIC_FOLDERS[0][1] / "css/theme.css").read_text()

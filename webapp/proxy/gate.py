"""Send each request to the dashboard or to a job, by its host alone."""

from collections.abc import Awaitable, Callable
from typing import Any

from django.conf import settings

from jobs.accounts.actions.tokens import PREFIX as TOKEN_PREFIX
from webapp.api.authentication import bearer_token
from webapp.arriving import Message, Receive
from webapp.bodies import Send
from webapp.proxy import admission, entering, origins, pages
from webapp.proxy.admission import Claim, Refusal
from webapp.proxy.forwarding import forward, report_readiness
from webapp.proxy.headers import TOKEN_HEADER
from webapp.proxy.visit import PASS_COOKIE, Visit
from webapp.racing import first_of
from webapp.scopes import header

WAITING = f"{origins.OWN_PATHS}waiting"
_MAX_PASSES = 20


class Gate:
    def __init__(self, dashboard: Callable[[Any, Receive, Send], Awaitable[None]]) -> None:
        self._dashboard = dashboard

    async def __call__(self, scope: dict[str, Any], receive: Receive, send: Send) -> None:
        host = header(scope, b"host")
        if origin := origins.named_by(host):
            visit = Visit(origin, scope, receive, send)
            await _serve(visit)
            visit.connection.end_unless_answered()
            return
        if f"https://{host.lower().removesuffix(':443')}" == settings.RUNYARD_PUBLIC_URL:
            # The TLS proxy may be on another machine, whose X-Forwarded-Proto uvicorn would not believe.
            scope["scheme"] = "https" if scope["type"] == "http" else "wss"
        may_withdraw = scope.get("method") in ("POST", "PATCH", "DELETE")
        await self._dashboard(scope, receive, _forgetting(send) if may_withdraw else send)


def _forgetting(send: Send) -> Send:
    """Whoever is told that a token is revoked or a member removed finds the ports closed already."""

    async def forget_and_send(message: Message) -> None:
        if message["type"] == "http.response.start":
            admission.forget()
        await send(message)

    return forget_and_send


async def _serve(visit: Visit) -> None:
    if visit.scope["path"].startswith(origins.OWN_PATHS) and visit.scope["path"] != WAITING:
        await _serve_own_path(visit)
        return
    claim = Claim(visit.origin, _token_in(visit), tuple(visit.cookies(PASS_COOKIE)[:_MAX_PASSES]))
    if claim.token is None and visit.is_from_elsewhere:
        await pages.show(visit, pages.FROM_ELSEWHERE)
        return
    verdict = await admission.judge(claim)
    if not isinstance(verdict, Refusal):
        serve = report_readiness if visit.scope["path"] == WAITING else forward
        await first_of(serve(visit, verdict), admission.until_withdrawn(claim, verdict))
    elif verdict is Refusal.UNKNOWN_VISITOR and visit.is_navigation and not _sends_bearer(visit):
        await entering.start(visit, visit.target)
    else:
        await pages.show(visit, pages.REFUSALS[verdict])


async def _serve_own_path(visit: Visit) -> None:
    if visit.scope["path"] == entering.START and visit.is_navigation:
        await entering.start(visit, entering.target_in(visit.query("next")), visit.query("dashboard"))
    elif visit.scope["path"] == entering.FINISH and visit.is_navigation:
        await entering.finish(visit)
    else:
        await pages.show(visit, pages.REFUSALS[Refusal.NO_SUCH_PORT])


def _token_in(visit: Visit) -> str | None:
    """A bearer token of another form is the app's own."""
    bearers = (bearer_token(value) or "" for value in visit.headers(b"authorization"))
    return visit.header(TOKEN_HEADER) or next((one for one in bearers if one.startswith(TOKEN_PREFIX)), None)


def _sends_bearer(visit: Visit) -> bool:
    return bool(visit.header(TOKEN_HEADER)) or bearer_token(visit.header(b"authorization")) is not None

"""How a browser that is signed in to the dashboard gets a cookie for one port's origin.

1. The origin gives the browser a secret in a cookie, and sends it to the dashboard with the secret's digest.
2. The dashboard (`views.ports`) sends it back with a ticket for that origin and that digest.
3. The origin trades ticket and secret for a pass. A ticket that leaks is of no use without the secret.
"""

import re
import secrets
from urllib.parse import quote, urlencode

from channels.db import database_sync_to_async
from django.conf import settings
from django.urls import reverse

from jobs.accounts.actions import port_passes
from jobs.accounts.models import digest
from webapp.proxy import pages
from webapp.proxy.config import split_origin
from webapp.proxy.origins import LOCAL, OWN_PATHS
from webapp.proxy.visit import BROWSER_COOKIE, PASS_COOKIE, Visit

START, FINISH = f"{OWN_PATHS}start", f"{OWN_PATHS}enter"
_SIGN_IN_SECONDS = 3600


async def start(visit: Visit, target: str, dashboard: str = "") -> None:
    # Tabs that open together must agree on the secret.
    held = [one for one in visit.cookies(BROWSER_COOKIE) if re.fullmatch(r"[\w-]{43}", one, re.ASCII)]
    secret = held[0] if held else secrets.token_urlsafe(32)
    query = {"host": visit.origin.host, "browser": digest(secret), "next": target}
    dashboard = _own_dashboard(dashboard) or settings.RUNYARD_PUBLIC_URL
    if not dashboard:
        # The session is under one of loopback's names, and only the browser knows which.
        dashboard = f"http://{LOCAL}{visit.origin.suffix}"
        query["else"] = "[::1]" if visit.scope["server"][0] == "::1" else "127.0.0.1"
    page = reverse("job-port", args=[visit.origin.job_id, visit.origin.port])
    cookie = visit.set_cookie(BROWSER_COOKIE, secret, _SIGN_IN_SECONDS)
    await pages.redirect(visit, f"{dashboard}{page}?{urlencode(query)}", cookie)


async def finish(visit: Visit) -> None:
    redeem = database_sync_to_async(port_passes.redeem, thread_sensitive=False)
    secret = await redeem(visit.query("ticket"), str(visit.origin), visit.cookies(BROWSER_COOKIE))
    onward = f"{visit.origin}{target_in(visit.query('next'))}"
    if secret is None:
        await pages.show(visit, pages.STALE_TICKET, retry_at=onward)
    else:
        await pages.redirect(
            visit, onward, visit.set_cookie(PASS_COOKIE, secret, settings.SESSION_COOKIE_AGE)
        )


def target_in(text: str) -> str:
    """What is safe to put after an origin."""
    if not text.startswith("/") or text.startswith(OWN_PATHS):
        return "/"
    return re.sub(r"[^!-~]", lambda match: quote(match[0], errors="replace"), text)


def _own_dashboard(text: str) -> str:
    parts = split_origin(text)
    return "{}://{}{}".format(*parts) if parts and parts[1] in settings.ALLOWED_HOSTS else ""

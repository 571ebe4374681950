"""Which server to talk to, and as whom."""

import os

import httpx

from runyard.errors import RunyardError
from runyard.home import ADMIN_TOKEN_FILE, URL_FILE, home_folder


def find(url: str | None, token: str | None, team: str | None) -> tuple[str, str, str | None]:
    def saved(name: str) -> str:
        try:
            return (home_folder() / name).read_text().strip()
        except OSError:
            return ""

    url = (url or os.environ.get("RUNYARD_URL") or saved(URL_FILE)).strip().rstrip("/")
    if not url:
        raise RunyardError(
            f"No server has run from {home_folder()}. Start one with `runyard-server up`, "
            "set RUNYARD_HOME to its home, or set RUNYARD_URL and RUNYARD_TOKEN."
        )
    try:
        valid = httpx.URL(url).scheme in ("http", "https")
    except httpx.InvalidURL:
        valid = False
    if not valid:
        raise RunyardError(f'"{url}" is not a server address. Write it as in http://127.0.0.1:8000.')
    # The local admin's token goes to the local server only.
    local_token = saved(ADMIN_TOKEN_FILE) if url == saved(URL_FILE) else ""
    token = (token or os.environ.get("RUNYARD_TOKEN") or local_token).strip()
    if not token or not token.isascii():
        raise RunyardError(f"Set RUNYARD_TOKEN to an API token for {url}.")
    return url, token, team or os.environ.get("RUNYARD_TEAM") or None

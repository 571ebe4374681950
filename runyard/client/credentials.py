"""Which server to talk to, and as whom: the environment, else a saved login, else the local server's home."""

import os

import httpx

from runyard.client import saved_logins
from runyard.errors import RunyardError
from runyard.home import ADMIN_TOKEN_FILE, URL_FILE, home_folder, keys_folder


def find(url: str | None, token: str | None, team: str | None) -> tuple[str, str, str | None]:
    url = find_url(url)
    # A token that was found in a file goes only to the server that it was made for.
    saved = saved_logins.read().servers.get(url, saved_logins.Saved())
    local_token = _from_home(ADMIN_TOKEN_FILE) if url == _from_home(URL_FILE) else ""
    token = (token or os.environ.get("RUNYARD_TOKEN") or saved.token or local_token).strip()
    if not token:
        raise RunyardError(f"Set RUNYARD_TOKEN to an API token for {url}, or run `runyard login {url}`.")
    if not token.isascii() or not token.isprintable():
        raise RunyardError("That is not an API token. A token is one line that starts with ry_.")
    return url, token, team or os.environ.get("RUNYARD_TEAM") or saved.team


def find_url(url: str | None) -> str:
    url = url or os.environ.get("RUNYARD_URL") or saved_logins.read().current or _from_home(URL_FILE)
    if not url:
        raise RunyardError(
            f"No server has run from {home_folder()}. Run `runyard login URL`, start one with "
            "`runyard-server up`, set RUNYARD_HOME to its home, or set RUNYARD_URL and RUNYARD_TOKEN."
        )
    url = url.strip().rstrip("/")
    try:
        valid = httpx.URL(url).scheme in ("http", "https") and bool(httpx.URL(url).host)
    except (httpx.InvalidURL, UnicodeError):
        valid = False
    if not valid:
        raise RunyardError(f'"{url}" is not a server address. Write it as in http://127.0.0.1:8000.')
    return url


def _from_home(name: str) -> str:
    try:
        return (
            ((keys_folder(home_folder()) if name == ADMIN_TOKEN_FILE else home_folder()) / name)
            .read_text()
            .strip()
        )
    except OSError:
        return ""

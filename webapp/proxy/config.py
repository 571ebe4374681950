"""Where users reach the dashboard and the jobs' ports, from the environment. Settings import this."""

import ipaddress
import os
import re

from runyard.errors import RunyardError

DEFAULT_PORTS = {"http": "80", "https": "443"}
_NAME = r"[a-z0-9-]+(?:\.[a-z0-9-]+)*"
_ORIGIN = re.compile(rf"(https?)://({_NAME}|\[[0-9a-f:]+\])(?::([0-9]{{1,5}}))?/?")


def split_origin(text: str) -> tuple[str, str, str] | None:
    """Scheme, host and ":PORT" as a browser writes them, so without a default port."""
    match = _ORIGIN.fullmatch(text.lower())
    if match is None or int(match[3] or 0) > 65535:
        return None
    scheme, host, port = match.groups()
    return scheme, host, "" if port in (None, DEFAULT_PORTS[scheme]) else f":{port}"


def public_url() -> tuple[str, str]:
    """The dashboard's origin and its host, or two empty strings."""
    text = os.environ.get("RUNYARD_PUBLIC_URL", "").strip()
    if not text:
        return "", ""
    if (parts := split_origin(text)) is None:
        raise RunyardError(
            f'RUNYARD_PUBLIC_URL is "{text}". Give an address with no path, like https://runyard.example.com.'
        )
    return "{}://{}{}".format(*parts), parts[1]


def ports_domain() -> str:
    text = os.environ.get("RUNYARD_PORTS_DOMAIN", "").strip()
    if not text:
        return ""
    domain = text.lower().removeprefix("*").strip(".")
    if not re.fullmatch(_NAME, domain) or _is_address(domain):
        raise RunyardError(f'RUNYARD_PORTS_DOMAIN is "{text}". Give a domain name, like ports.example.com.')
    url, host = public_url()
    if not url:
        raise RunyardError("RUNYARD_PORTS_DOMAIN needs RUNYARD_PUBLIC_URL, where its visitors sign in.")
    site = host.split(".")[-2:]
    if url.startswith("http:") and len(site) == 2 and domain.split(".")[-2:] == site:
        raise RunyardError(
            f"Over plain HTTP, a job's page under {domain} could set the cookies of {host}. "
            f"Use https in RUNYARD_PUBLIC_URL, or a RUNYARD_PORTS_DOMAIN outside {'.'.join(site)}."
        )
    return domain


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True

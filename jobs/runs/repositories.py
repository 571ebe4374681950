"""Ask a git host which commit a revision means."""

import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from jobs import home
from runyard.errors import suggest
from training.supervisor import git

PATIENCE_SECONDS = 15
# Where clouds hand out a machine's credentials. The LAN and loopback are open: teams keep git there.
_REFUSED_NETWORKS = [
    ip_network(each)
    for each in ("169.254.0.0/16", "fe80::/10", "fd00:ec2::/32", "100.100.100.200/32", "168.63.129.16/32")
]
_ABBREVIATED = re.compile("[0-9a-f]{4,64}")


def look_up(url: str, revision: str | None, login: git.Login | None) -> tuple[dict[str, str], str]:
    """The revision and its commit, and the key of an SSH host. Raises GitError.

    A host lists only the tips of its branches and tags, so an abbreviated commit below them is left for
    the supervisor to spell out.
    """
    deadline = time.monotonic() + PATIENCE_SECONDS
    name = revision or "HEAD"
    # A host may have a ref for each pull request. These are listed only where one is asked for.
    options = ["--symref"] if name == "HEAD" or name.startswith("refs/") else ["--heads", "--tags"]
    temp = home.current().temp
    temp.mkdir(parents=True, exist_ok=True)
    with git.opened(str(temp), lambda command, env: _run(command, env, deadline), login) as tool:
        try:
            listing = tool.remote(
                url, ["ls-remote", *options], ["HEAD"] * (name == "HEAD"), check=_check_host
            )
        except subprocess.TimeoutExpired:
            raise git.GitError(f"{url} did not answer within {PATIENCE_SECONDS} seconds.") from None
        return _chosen(url, name, listing), tool.host_key()


def _chosen(url: str, name: str, listing: str) -> dict[str, str]:
    refs = {ref: commit for commit, ref in re.findall(r"(?m)^([0-9a-f]{40,64})\t(.+)$", listing)}
    if not git.FULL_COMMIT.fullmatch(name.lower()):
        # In git's own order. An annotated tag is listed twice, and ^{} marks its commit.
        for ref in (name, f"refs/tags/{name}", f"refs/heads/{name}"):
            if commit := refs.get(f"{ref}^{{}}") or refs.get(ref):
                default = re.search(r"(?m)^ref: refs/heads/(.+)\tHEAD$", listing) if name == "HEAD" else None
                return {"revision": default[1] if default else name, "commit": commit}
    if name == "HEAD":
        raise git.GitError(f"{url} is empty or has no default branch. Give a revision.")
    if not _ABBREVIATED.fullmatch(digits := name.lower()):
        known = {ref.split("/", 2)[-1].removesuffix("^{}") for ref in refs}
        raise git.GitError(f'{url} has no branch, tag or commit "{name}". {suggest(name, known)}'.strip())
    tips = {refs.get(f"{ref}^{{}}", commit) for ref, commit in refs.items() if commit.startswith(digits)}
    if len(tips) == 1:
        return {"revision": name, "commit": tips.pop()}
    return {"revision": name} | ({"commit": digits} if git.FULL_COMMIT.fullmatch(digits) else {})


def _run(command: Sequence[str], env: Mapping[str, str], deadline: float) -> tuple[int, str]:
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=env,
        start_new_session=True,
    ) as child:
        try:
            output, errors = child.communicate(timeout=deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            os.killpg(child.pid, signal.SIGKILL)
            raise
    return child.returncode, (errors if child.returncode else output).decode(errors="replace")


def _check_host(url: str) -> None:
    with suppress(OSError, ValueError):  # git says that there is no such host, or a proxy knows it
        host = urlsplit(git.canonical(url)).hostname
        for *_, found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM) if host else []:
            address = ip_address(found[0])
            address = getattr(address, "ipv4_mapped", None) or address
            if any(address in network for network in _REFUSED_NETWORKS):
                raise git.GitError(f"{url} leads to {address}, a link-local or cloud metadata address.")

"""Run git, for the server or a supervisor, without the operator's settings, hooks, agent or keys."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

from training.supervisor.launch import SetupError
from training.supervisor.removal import remove_tree

# Takes a command and its variables, and gives the exit code and what was printed.
Runner = Callable[[Sequence[str], Mapping[str, str]], tuple[int, str]]

# Where a connection's JSON lies in `Secrets.set_up`.
LOGIN_KEY = "git"
FULL_COMMIT = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_INHERITED = ("PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", *_PROXIES)
_SETTINGS = """\
[core]
hooksPath = /dev/null
[safe]
directory = *
[gc]
auto = 0
[maintenance]
auto = false
[fetch]
unpackLimit = 1
[http]
followRedirects = false
lowSpeedLimit = 1
lowSpeedTime = 120
"""
# printf is built into the shell, so the token is in no process's arguments.
_HELPER = """!f() { printf 'username=%s\\npassword=%s\\n' "$LOGIN_USERNAME" "$LOGIN_PASSWORD"; }; f"""
_HOST_ALIAS = "git-host"
_MAX_REDIRECTS = 5
_USUAL_PORTS = {"http": "80", "https": "443", "ssh": "22"}
_PARTS = re.compile(r"(\w+)://(?:[^/@]*@)?([\w.-]+|\[[0-9A-Fa-f:.]+\])(?::([0-9]+))?(/.*)?", re.ASCII)


class GitError(SetupError):
    pass


@dataclass(frozen=True)
class Login:
    """A git connection. It serves only the repositories under its prefix."""

    name: str
    prefix: str
    username: str = field(default="", repr=False)
    password: str = field(default="", repr=False)
    ssh_key: str = field(default="", repr=False)
    # Public keys, one to a line. With none, the first that the host shows is taken.
    host_key: str = ""

    def covers(self, url: str) -> bool:
        place = canonical(url)
        if {".", ".."} & set(re.split(r"[/\\;]", unquote(unquote(place)))):
            return False
        return f"{place}/".startswith((f"{self.prefix}/", f"{self.prefix}.git/"))


def is_local(url: str) -> bool:
    return url.startswith(("/", "file://"))


def canonical(url: str) -> str:
    """One spelling for each place: git@HOST:PATH as a URL, and no user or usual port."""
    if short := re.fullmatch(r"[^/@:]+@([^/:\[]+|\[.+\]):/?(?!/)(.*)", url):
        url = f"ssh://{short[1]}/{short[2]}"
    if not (parts := _PARTS.fullmatch(url)):
        return url
    scheme, host, port, path = parts.groups("")
    port = f":{port}" if port not in ("", _USUAL_PORTS.get(scheme.lower())) else ""
    return f"{scheme.lower()}://{host.lower()}{port}{path.rstrip('/')}"


@contextmanager
def opened(parent: str, run: Runner, login: Login | None) -> Iterator["Git"]:
    """Git's settings and the SSH key lie in a folder under `parent` for this long."""
    folder = os.path.join(parent, f"git-{os.urandom(8).hex()}")
    os.mkdir(folder, 0o700)
    try:
        yield Git(folder, run, login)
    finally:
        remove_tree(folder)


class Git:
    def __init__(self, folder: str, run: Runner, login: Login | None) -> None:
        self.folder, self._run, self._login = Path(folder), run, login
        self._known_hosts = self.folder / "known_hosts"
        (self.folder / ".gitconfig").write_text(_SETTINGS)
        names = (*_INHERITED, *(name.upper() for name in _PROXIES))
        self._env = {name: os.environ[name] for name in names if name in os.environ} | {
            "HOME": folder,
            "LC_ALL": "C",
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
            "GIT_CEILING_DIRECTORIES": os.path.dirname(folder),
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_NO_LAZY_FETCH": "1",
            "GIT_ALLOW_PROTOCOL": "file",
        }
        if "SSL_CERT_FILE" in self._env:
            self._env.setdefault("GIT_SSL_CAINFO", self._env["SSL_CERT_FILE"])

    def local(self, repository: str, *arguments: str, run: Runner | None = None) -> str:
        # Or git would take a damaged one for a folder of some repository above it.
        ceiling = {"GIT_CEILING_DIRECTORIES": os.path.dirname(repository)}
        code, output = self._call(run, ["-C", repository, *arguments], ceiling)
        if code:
            raise GitError(f"git {arguments[0]} failed: {_last_words(output)}")
        return output

    def records(self, repository: str, *arguments: str) -> list[str]:
        """What a command prints between NULs. Through a file, since a runner may keep only the end."""
        file = self.folder / "records"
        into_file = ["/bin/sh", "-c", 'exec "$@" >"$0"', str(file)]
        self.local(repository, *arguments, run=lambda command, env: self._run([*into_file, *command], env))
        return os.fsdecode(file.read_bytes()).split("\0")[:-1]

    def remote(
        self,
        url: str,
        before: Sequence[str],
        after: Sequence[str],
        run: Runner | None = None,
        check: Callable[[str], None] = lambda url: None,
    ) -> str:
        """Run a command that has the URL between these arguments. `check` sees each URL before git does."""
        login = self._login if self._login and self._login.covers(url) else None
        if canonical(url).startswith("ssh://") and not (login and login.ssh_key):
            raise GitError(f"{url} needs an SSH key. Save a git connection for it, or use an https URL.")
        trace, place = self.folder / "trace", url
        for _ in range(_MAX_REDIRECTS):
            check(place)
            trace.write_text("")
            env = {"GIT_TRACE_CURL": str(trace), "GIT_TRACE_CURL_NO_DATA": "1"} | self._way_to(place, login)
            code, output = self._call(run, ["-C", str(self.folder), *before, "--", place, *after], env)
            if code == 0:
                return output
            # Followed here: git would hand a login that it has already used to the next host.
            if not (moved := _redirect(place, output, trace)):
                raise GitError(
                    _explained(url if place == url else f"{url} (moved to {place})", output, login)
                )
            if urlsplit(canonical(moved))[:2] != urlsplit(canonical(place))[:2]:
                login = None
            place = moved
        raise GitError(f"{url} redirects too often.")

    def host_key(self) -> str:
        """What the SSH host has shown, or was known by."""
        lines = self._known_hosts.read_text().splitlines() if self._known_hosts.exists() else []
        return "\n".join(line.removeprefix(f"{_HOST_ALIAS} ") for line in lines)

    def _call(self, run: Runner | None, arguments: list[str], env: dict[str, str]) -> tuple[int, str]:
        try:
            return (run or self._run)(["git", *arguments], self._env | env)
        except FileNotFoundError:
            raise GitError(
                "git is not installed. Ask an admin for it, or send a folder with --code."
            ) from None

    def _way_to(self, url: str, login: Login | None) -> dict[str, str]:
        if is_local(url):
            return {}
        env = {"GIT_ALLOW_PROTOCOL": "https:http:git"}
        if login and login.ssh_key:
            return {
                "GIT_ALLOW_PROTOCOL": "ssh",
                "GIT_SSH_VARIANT": "ssh",
                "GIT_SSH_COMMAND": self._ssh(login),
            }
        if login:
            env |= {
                "GIT_CONFIG_PARAMETERS": "'credential.helper=" + _HELPER.replace("'", "'\\''") + "'",
                # Hosts that take a token alone accept it under any name.
                "LOGIN_USERNAME": login.username or "x-access-token",
                "LOGIN_PASSWORD": login.password,
            }
        return env

    def _ssh(self, login: Login) -> str:
        key = self.folder / "key"
        if not key.exists():
            key.touch(0o600)
            key.write_text(login.ssh_key)
            self._known_hosts.write_text(
                "".join(f"{_HOST_ALIAS} {each}\n" for each in login.host_key.splitlines())
            )
        options = (
            *("IdentityFile=key", "IdentitiesOnly=yes", "IdentityAgent=none", "BatchMode=yes"),
            *("PreferredAuthentications=publickey", f"HostKeyAlias={_HOST_ALIAS}", "CheckHostIP=no"),
            *("UserKnownHostsFile=known_hosts", "GlobalKnownHostsFile=/dev/null", "UpdateHostKeys=no"),
            f"StrictHostKeyChecking={'yes' if login.host_key else 'accept-new'}",
            *("ConnectTimeout=15", "ServerAliveInterval=30", "LogLevel=ERROR"),
        )
        # Relative paths, since ssh reads spaces and percent signs in them.
        command = ["ssh", "-F", "/dev/null", *(f"-o{option}" for option in options)]
        return f"cd {shlex.quote(str(self.folder))} && exec {shlex.join(command)}"


def _redirect(url: str, output: str, trace: Path) -> str | None:
    """The repository's new URL, unless that would give up encryption."""
    if re.search(r"returned error: 30[12378]", output):
        with suppress(IndexError, ValueError):
            location = re.findall(r"(?i)Recv header: location: *(\S+)", trace.read_text(errors="replace"))[-1]
            moved, found, _ = urljoin(f"{url.rstrip('/')}/info/refs", location).partition("/info/refs")
            if found and re.fullmatch(r"https?://[^@?#]+", moved) and moved.startswith(("https:", url[:5])):
                return moved
    return None


def _explained(url: str, output: str, login: Login | None) -> str:
    if "Host key verification failed" in output and login:
        return (
            f'The host of {url} showed a key other than the one saved in the connection "{login.name}". '
            "If the host's key has really changed, save the new one there."
        )
    if re.search(r"Authentication failed|could not read Username|Permission denied \(|error: 40[13]", output):
        if login:
            return f'{url} refused the credentials of the connection "{login.name}".'
        return f"{url} is private or does not exist. Check the URL, or save a git connection for it."
    if re.search(r"(?i)repository.* not (found|exported)|not appear to be a git|is this a git repo", output):
        unseen = f', or the connection "{login.name}" may not read it' if login else ""
        return f"There is no repository at {url}{unseen}."
    if re.search(r"returned error: 30[12378]", output):
        return f"{url} redirects to something other than a repository, such as a sign-in page."
    return f"{url} could not be read: {_last_words(output)}"


def _last_words(output: str) -> str:
    """The cause, without progress, git's general advice and what the other end chose to print."""
    noise = (
        r"remote:|hint:|warning:|.*\d+% \(|.*Could not read from remote|Please make sure|and the repository"
    )
    lines = [line.strip() for line in output.splitlines() if line.strip() and not re.match(noise, line)]
    return re.sub(r"(fatal|error): (unable to access '[^']*': )?(?=\D)", "", " ".join(lines[-2:]))[:500]

"""A team's endpoints and credentials, found by URL."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from jobs.accounts import audit
from jobs.accounts.actions import check_name, team_to_work_in
from jobs.accounts.models import Team, User
from jobs.secrets import prefixes, ssh_keys, vault
from jobs.secrets.models import Connection, Kind
from runyard.errors import SpecError, suggest
from training.supervisor.git import canonical

MAX_CREDENTIAL_BYTES = 16_000
_WEB = ("https", "http")
# The schemes that a kind's prefix may have, and an example.
_PREFIXES: dict[str, tuple[tuple[str, ...], str]] = {
    Kind.S3: (("s3",), "s3://bucket"),
    Kind.GIT: ((*_WEB, "ssh"), "https://git.example.com/team or git@git.example.com:team"),
    Kind.HTTPS: (_WEB, "https://files.example.com/private"),
    Kind.HUGGINGFACE: (("hf",), "hf://datasets/OWNER"),
    Kind.MLFLOW: (_WEB, "https://mlflow.example.com"),
    Kind.REGISTRY: (("",), "registry.example.com/team"),
}
# What may follow a prefix, beside a slash: a repository's suffix, a revision, an image's tag or digest.
_BOUNDARIES: dict[str, tuple[str, ...]] = {
    Kind.GIT: (".git/", ".git@", "@"),
    Kind.HUGGINGFACE: ("@",),
    Kind.REGISTRY: (":", "@"),
}
_ANY_SCHEME = "(?i:s3|hf|https?)://"
# What ends a URL in a shell line, a list or a piece of code.
_URL_REST = r"""[^\s"'`<>|&;,()\\]*"""


@dataclass(frozen=True)
class Access:
    kind: str
    prefix: str
    endpoint: str = ""
    region: str = ""
    # For S3 the access key id and the secret key. Both are empty if the place needs none.
    username: str = field(default="", repr=False)
    password: str = field(default="", repr=False)
    ssh_key: str = field(default="", repr=False)


def for_url(team: Team, url: str) -> Access | None:
    """Raises Conflict if the credentials cannot be decrypted."""
    connection = best_match(Connection.objects.filter(team=team), url)
    return access(connection) if connection else None


def urls_in(texts: Iterable[str], saved: Iterable[Connection]) -> set[str]:
    # A prefix may hold a character that would otherwise end a URL, such as a space.
    starts = sorted((re.escape(connection.prefix) for connection in saved), key=len, reverse=True)
    pattern = re.compile(rf"\b(?:{'|'.join([*starts, _ANY_SCHEME])}){_URL_REST}")
    return {url for text in texts for url in pattern.findall(text)}


def best_match(connections: Iterable[Connection], url: str) -> Connection | None:
    if (place := prefixes.parse(url)) is None:
        return None
    matches = [
        connection
        for connection in connections
        if (prefix := prefixes.parse(connection.prefix))
        and prefix.contains(place, ("/", *_BOUNDARIES.get(connection.kind, ())))
    ]
    return max(matches, key=lambda connection: len(connection.prefix), default=None)


def access(connection: Connection) -> Access:
    credentials = json.loads(vault.reveal(connection)) if connection.has_credentials else {}
    return Access(connection.kind, connection.prefix, connection.endpoint, connection.region, **credentials)


@transaction.atomic
def create(
    user: User,
    name: str,
    kind: str,
    prefix: str,
    *,
    team: str | None = None,
    endpoint: str = "",
    region: str = "",
    username: str = "",
    password: str = "",
    ssh_key: str = "",
    host_key: str = "",
) -> Connection:
    connection = Connection(owner=user, team=team_to_work_in(user, team), name=name, kind=kind)
    check_name("name", name)
    if kind not in Kind.values:
        raise SpecError({"kind": f"There is no such kind of connection. {suggest(kind, Kind.values)}"})
    for other in Connection.objects.filter(team=connection.team):
        if other.variable == connection.variable:
            raise SpecError({"name": f'The team already has a connection "{other}". Choose another name.'})
    _set_place(connection, prefix, endpoint, region)
    _set_credentials(connection, username, password, ssh_key)
    _set_host_key(connection, host_key)
    connection.save()
    audit.record(user, "connection.create", connection, connection.team, _place(connection))
    return connection


@transaction.atomic
def update(
    user: User,
    connection: Connection,
    *,
    prefix: str | None = None,
    endpoint: str | None = None,
    region: str | None = None,
    username: str = "",
    password: str = "",
    ssh_key: str = "",
    host_key: str | None = None,
) -> Connection:
    """None keeps a setting. The user name and the password are kept or replaced together."""
    _require_manager(user, connection)
    connection = Connection.objects.get(pk=connection.pk)
    before, host_before = _place(connection), connection.prefix.split("/")[:3]
    _set_place(
        connection,
        connection.prefix if prefix is None else prefix,
        connection.endpoint if endpoint is None else endpoint,
        connection.region if region is None else region,
    )
    if username or password or ssh_key or not connection.has_credentials:
        _set_credentials(connection, username, password, ssh_key)
    elif _place(connection) != before:
        message = "Give the credentials again: saved ones are never sent to a new prefix or endpoint."
        raise SpecError({"ssh_key" if connection.uses_ssh else "password": message})
    if host_key is not None and ssh_keys.host_keys(host_key) != connection.host_key:
        _set_host_key(connection, host_key)
    elif connection.prefix.split("/")[:3] != host_before:
        connection.host_key = ""
    connection.updated_at = timezone.now()
    connection.save()
    audit.record(user, "connection.update", connection, connection.team, _place(connection))
    return connection


@transaction.atomic
def delete(user: User, connection: Connection) -> None:
    _require_manager(user, connection)
    audit.record(user, "connection.delete", connection, connection.team, _place(connection))
    connection.delete()


def _set_place(connection: Connection, prefix: str, endpoint: str, region: str) -> None:
    schemes, example = _PREFIXES[connection.kind]
    if connection.kind == Kind.GIT and not re.match(r"(?i)\s*(https?://|ssh://[^/]*:[^/]*@)", prefix):
        prefix = canonical(
            re.sub(r"^([^/:]+@[^/:]+)$", r"\1:", prefix.strip())
        )  # a host alone is a prefix too
    connection.prefix = _plain_url("prefix", prefix, schemes, example)
    others = Connection.objects.filter(team=connection.team).exclude(pk=connection.pk)
    if twin := others.filter(prefix=connection.prefix).first():
        raise SpecError({"prefix": f'The connection "{twin}" has this prefix already. Change that one.'})
    if endpoint and connection.kind not in (Kind.S3, Kind.HUGGINGFACE):
        raise SpecError({"endpoint": "Only S3 and Hugging Face connections have one. Leave it empty."})
    connection.endpoint = endpoint and _plain_url(
        "endpoint", endpoint, _WEB, "https://store.example.com:9000"
    )
    if region and connection.kind != Kind.S3:
        raise SpecError({"region": "Only S3 connections have one. Leave it empty."})
    if region and not re.fullmatch("[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?", region):
        raise SpecError({"region": "Give a region such as eu-west-1."})
    connection.region = region


def _plain_url(key: str, text: str, schemes: tuple[str, ...], example: str) -> str:
    """The message never repeats the text, which may have a password in it."""
    text = text.strip()
    place = prefixes.parse(text)
    if place is None or place.scheme not in schemes or re.search("[?#*\ud800-\udfff]", text):
        message = f'Write it as in {example}, without credentials, a query, a wildcard or "..".'
        raise SpecError({key: message})
    if len(text) > 1000:
        raise SpecError({key: "Use at most 1,000 characters."})
    return str(place)


def _set_host_key(connection: Connection, host_key: str) -> None:
    if host_key.strip() and not connection.uses_ssh:
        raise SpecError({"host_key": "Only git connections over SSH have one. Leave it empty."})
    connection.host_key = ssh_keys.host_keys(host_key)


def _set_credentials(connection: Connection, username: str, password: str, ssh_key: str) -> None:
    if connection.uses_ssh:
        if username or password:
            raise SpecError({"password": "SSH takes a key. For a token, give an https prefix."})
        if len(ssh_key) > MAX_CREDENTIAL_BYTES:
            raise SpecError({"ssh_key": f"Use at most {MAX_CREDENTIAL_BYTES:,} bytes."})
        vault.seal(connection, json.dumps({"ssh_key": ssh_keys.private_key(ssh_key)}))
        return
    if ssh_key:
        raise SpecError({"ssh_key": "A key goes with a git prefix such as git@git.example.com:team."})
    username = username.strip()
    for key, text in (("username", username), ("password", password)):
        if re.search("[\x00-\x1f\x7f\ud800-\udfff]", text):
            raise SpecError({key: "Use one line, without control characters."})
        if len(text.encode()) > MAX_CREDENTIAL_BYTES:
            raise SpecError({key: f"Use at most {MAX_CREDENTIAL_BYTES:,} bytes."})
    if ":" in username and connection.kind != Kind.S3:
        raise SpecError({"username": "HTTP cannot send a user name with a colon in it."})
    if username and connection.kind == Kind.HUGGINGFACE:
        raise SpecError({"username": "The hub takes a token alone. Leave this empty."})
    if not password.strip():
        if username or not (connection.endpoint or connection.kind == Kind.MLFLOW):
            wanted = "secret access key" if connection.kind == Kind.S3 else "password or token"
            raise SpecError({"password": f"Give the {wanted}."})
        return  # a public store, mirror or MLflow server needs only its address
    if not username and connection.kind == Kind.S3:
        raise SpecError({"username": "Give the access key id."})
    vault.seal(connection, json.dumps({"username": username, "password": password}))


def _place(connection: Connection) -> str:
    return f"{connection.prefix} at {connection.endpoint}" if connection.endpoint else connection.prefix


def _require_manager(user: User, connection: Connection) -> None:
    if not connection.is_managed_by(user):
        raise PermissionDenied("Only who saved the connection or a team admin can do this.")

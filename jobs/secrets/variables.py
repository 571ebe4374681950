"""Put connections into the variables that tools read.

A tool's variables are set all together or not at all. Mixed with the job's own, or with another
connection's, they could send one place's credentials to another.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from jobs.secrets import connections, prefixes
from jobs.secrets.connections import Access
from jobs.secrets.models import Connection, Kind

# A shorter user name is a word such as "git", which would vanish all over the log.
_SHORTEST_MASKED_USERNAME = 8
_REGIONS = ("AWS_REGION", "AWS_DEFAULT_REGION")
_HUB = "https://huggingface.co"


@dataclass
class Given:
    env: dict[str, str] = field(default_factory=dict, repr=False)
    masked: list[str] = field(default_factory=list, repr=False)
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Tool:
    variables: Callable[[Access, Mapping[str, str]], dict[str, str]]
    # A job that sets one of these brings its own credentials.
    credentials: tuple[str, ...]
    # These say where the credentials go.
    addresses: tuple[str, ...]


def _s3(access: Access, own: Mapping[str, str]) -> dict[str, str]:
    return {
        "AWS_ACCESS_KEY_ID": access.username,
        "AWS_SECRET_ACCESS_KEY": access.password,
        "AWS_ENDPOINT_URL": access.endpoint,
        **dict.fromkeys(_REGIONS, next((own[name] for name in _REGIONS if name in own), access.region)),
    }


def _hub(access: Access, own: Mapping[str, str]) -> dict[str, str]:
    return {"HF_TOKEN": access.password, "HF_ENDPOINT": access.endpoint}


def _mlflow(access: Access, own: Mapping[str, str]) -> dict[str, str]:
    return {
        "MLFLOW_TRACKING_URI": access.prefix,
        "MLFLOW_TRACKING_USERNAME": access.username,
        "MLFLOW_TRACKING_PASSWORD" if access.username else "MLFLOW_TRACKING_TOKEN": access.password,
    }


_TOOLS: dict[str, _Tool] = {
    Kind.S3: _Tool(
        _s3,
        ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE"),
        (
            *("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT", "S3_ENDPOINT_URL", "S3_ENDPOINT"),
            *("FSSPEC_S3_ENDPOINT_URL", "MLFLOW_S3_ENDPOINT_URL"),
        ),
    ),
    Kind.HUGGINGFACE: _Tool(_hub, ("HF_TOKEN", "HF_TOKEN_PATH", "HUGGING_FACE_HUB_TOKEN"), ("HF_ENDPOINT",)),
    Kind.MLFLOW: _Tool(
        _mlflow,
        ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN"),
        ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"),
    ),
}


def of(named: Mapping[Connection, Access], own: Mapping[str, str]) -> Given:
    """`own` holds the variables that the spec sets."""
    given = Given()
    for connection, access in named.items():
        for part in ("username", "password", "endpoint", "region", "prefix"):
            given.env[f"{connection.variable}_{part.upper()}"] = getattr(access, part)
        given.masked.append(access.password)
        if len(access.username) >= _SHORTEST_MASKED_USERNAME:
            given.masked.append(access.username)
    for kind, tool in _TOOLS.items():
        _add_tool(given, tool, {each: named[each] for each in named if each.kind == kind}, own)
    given.env = {name: value for name, value in given.env.items() if value and name not in own}
    return given


def _add_tool(given: Given, tool: _Tool, named: Mapping[Connection, Access], own: Mapping[str, str]) -> None:
    choices = {}
    for connection, access in named.items():
        clashes = [name for name in tool.credentials if name in own]
        clashes += [name for name in tool.addresses if name in own and not _leads_to(own[name], connection)]
        if clashes:
            given.notices.append(_left_out(f"The job sets {clashes[0]} itself", [connection]))
        else:
            choices[connection] = tool.variables(access, own)
    if len({tuple(variables.items()) for variables in choices.values()}) > 1:
        given.notices.append(_left_out("The job names several connections of one kind", list(choices)))
    elif choices:
        given.env |= next(iter(choices.values()))


def _leads_to(address: str, connection: Connection) -> bool:
    if connection.kind == Kind.MLFLOW:
        return connections.best_match([connection], address) is not None
    endpoint = connection.endpoint or (_HUB if connection.kind == Kind.HUGGINGFACE else None)
    return endpoint is not None and prefixes.parse(address) == prefixes.parse(endpoint)


def _left_out(cause: str, left_out: list[Connection]) -> str:
    names = " and ".join(f'"{connection}"' for connection in left_out)
    places = " and ".join(f"{connection.variable}_*" for connection in left_out)
    return f"{cause}, so the usual variables are not set from {names}. The values are in {places}."

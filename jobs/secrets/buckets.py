"""The S3 buckets that a recipe's parameters name."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from jobs.accounts.models import Team
from jobs.secrets import connections
from jobs.secrets.models import Connection, Kind

_BUCKET = re.compile(r"s3://[\w.-]+")


def named_in(spec: Mapping[str, Any]) -> set[str]:
    return _buckets_in(_parameters(spec))


def unconnected(team: Team, specs: Iterable[Mapping[str, Any]]) -> list[str]:
    """A warning for each that neither a connection nor the job's own variables lead to."""
    saved = list(Connection.objects.filter(team=team, kind=Kind.S3))
    texts = [text for spec in specs if not _has_own_access(spec) for text in _parameters(spec)]
    # One covered URL is enough, since the job then has that connection for all of the bucket.
    covered = [url for url in connections.urls_in(texts, saved) if connections.best_match(saved, url)]
    return [
        f"No connection covers {bucket}, so it is sought on AWS without your keys."
        for bucket in sorted(_buckets_in(texts) - _buckets_in(covered))
    ]


def _parameters(spec: Mapping[str, Any]) -> list[str]:
    return [str(value) for value in spec.get("params", {}).values()]


def _buckets_in(texts: Iterable[str]) -> set[str]:
    return {bucket for text in texts for bucket in _BUCKET.findall(text)}


def _has_own_access(spec: Mapping[str, Any]) -> bool:
    names = (*spec.get("env", ()), *spec.get("secrets", ()))
    return any(name.startswith("AWS_") and not name.endswith("REGION") for name in names)

"""The S3 buckets that a recipe's parameters name."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from jobs.accounts.models import Team
from jobs.secrets.models import Connection, Kind

_BUCKET = re.compile(r"s3://[\w.-]+")


def named_in(spec: Mapping[str, Any]) -> set[str]:
    return {bucket for value in spec.get("params", {}).values() for bucket in _BUCKET.findall(str(value))}


def unconnected(team: Team, specs: Iterable[Mapping[str, Any]]) -> list[str]:
    """A warning for each that neither a connection nor the job's own variables lead to."""
    named = {bucket for spec in specs if not _has_own_access(spec) for bucket in named_in(spec)}
    prefixes = Connection.objects.filter(team=team, kind=Kind.S3).values_list("prefix", flat=True)
    return [
        f"No connection covers {bucket}, so it is sought on AWS without your keys."
        for bucket in sorted(named)
        if not any(prefix == "s3://" or f"{prefix}/".startswith(f"{bucket}/") for prefix in prefixes)
    ]


def _has_own_access(spec: Mapping[str, Any]) -> bool:
    names = (*spec.get("env", ()), *spec.get("secrets", ()))
    return any(name.startswith("AWS_") and not name.endswith("REGION") for name in names)

"""What the checks say."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    check: str  # programs rely on these names
    field: str  # as in a launch's errors, such as "args.2"
    message: str


class Unchecked(Finding):
    """What cannot be known before the job runs. It is no warning."""


@dataclass(frozen=True)
class Report:
    warnings: list[Finding]
    unchecked: list[Finding]

"""A template as a file: a plain job spec, under a comment that gives the template's name."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from runyard.errors import SpecError
from runyard.spec import documents
from runyard.spec.model import JobSpec


def write(name: str, spec: Mapping[str, Any]) -> str:
    """Without the team, so that the file serves in any."""
    portable = {key: spec[key] for key in JobSpec.model_fields if key in spec and key != "team"}
    return f"# {documents.dump({'template': name})}{documents.dump(portable)}"


def read(document: bytes) -> tuple[str, JobSpec]:
    """The template's name and its spec. Any spec will do: without the comment, the job's name is taken."""
    spec = JobSpec.from_yaml(document)
    if comment := re.search(r"(?:^|[\r\n])# *(template: [^\r\n]+)", documents.decode(document)):
        with suppress(SpecError):  # then it is just a comment
            if isinstance(name := documents.load(comment[1])["template"], str):
                return str(name), spec
    return spec.name, spec

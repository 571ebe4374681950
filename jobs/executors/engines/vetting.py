"""Let through only what a supervisor could have written. In a pod, the job can write to its spool too."""

import base64
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, TypeAdapter

from training.supervisor.hosted.addresses import Address
from training.supervisor.links import URL

_OTHER_ESCAPE = re.compile(r"\x1b(?!\[[0-9;:]*m)")


def _only_colours(text: str) -> str:
    if _OTHER_ESCAPE.search(text):
        raise ValueError("an escape sequence")
    return text


def _whole_points(data: str) -> str:
    if not data or len(base64.b64decode(data, validate=True)) % 24:
        raise ValueError("a part of a point")
    return data


Time = Annotated[float, Field(ge=0, le=1e11)]
Step = Annotated[int, Field(ge=-(2**63), lt=2**63)]
Offset = Annotated[int, Field(ge=0, lt=2**63)]
Amount = Annotated[float, Field(allow_inf_nan=False)]
Word = Annotated[str, StringConstraints(pattern=r"^[\w.-]{1,40}$")]
Name = Annotated[str, StringConstraints(max_length=250, pattern=r"^[^\x00]*$")]
Digest = Annotated[str, StringConstraints(pattern=r"^sha256:[0-9a-f]{64}$")]
RankKey = Annotated[str, StringConstraints(pattern=r"^[0-9]{1,6}$")]
Prose = Annotated[str, StringConstraints(max_length=100_000)]
Phase = Literal["image", "code", "requirements"]
Source = Annotated[str, StringConstraints(pattern=r"^[a-z]{1,20}$")]


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Timed(_Record):
    time: Time


class _Line(_Timed):
    rank: Annotated[int, Field(ge=0, lt=2**31)] | None
    text: Annotated[str, AfterValidator(_only_colours)]
    phase: Phase | None = None


class Screen(_Record):
    offset: Offset
    lines: list[_Line]


class Exit(_Timed):
    cause: Literal["exit", "stopped", "setup", "time_limit", "out_of_memory", "idle", "lost"]
    exit_code: Annotated[int, Field(ge=0, lt=10_000)] | None
    message: Annotated[str, AfterValidator(lambda text: text.replace("\0", "")[:2000])]
    phase: Phase | Literal["", "start"]
    dropped_bytes: Annotated[int, Field(ge=0, lt=2**63)] = 0


class _Started(_Timed):
    type: Literal["started"]


class _Phase(_Timed):
    type: Literal["phase"]
    name: Phase


class _ImagePins(_Record):
    name: Name = ""
    digest: Digest | None = None
    id: Digest | None = None


class _Pins(_Record):
    image: _ImagePins = _ImagePins()
    code: dict[Literal["commit"], Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40,64}$")]] = {}


class _Resolved(_Timed):
    type: Literal["resolved"]
    values: _Pins


class _Ports(_Timed):
    type: Literal["ports"]
    answering: Annotated[list[Annotated[int, Field(ge=1, le=65535)]], Field(max_length=1000)]


class _Columns(_Timed):
    type: Literal["columns"]
    series: list[tuple[Source, Name, Name, Annotated[str, AfterValidator(_whole_points)]]]


class _Text(_Timed):
    type: Literal["text"]
    name: Name
    step: Step
    text: Prose


class _Params(_Timed):
    type: Literal["params"]
    values: dict[Name, Annotated[str, StringConstraints(max_length=500)]]


class _Progress(_Timed):
    type: Literal["progress"]
    step: Step
    total: Step | None
    seconds_left: Amount | None


class _Sample(_Timed):
    type: Literal["sample"]
    devices: dict[Word, dict[Word, float | None]]


class _Pace(_Timed):
    type: Literal["pace"]
    steps: Step
    first_step_at: Time | None
    last_step_at: Time | None
    longest_gap: Amount
    stirred_at: Time
    idle_seconds: Amount
    checkpoint_seconds: Amount
    last_heard: Annotated[dict[RankKey, Offset], Field(max_length=1024)]
    activities: Annotated[
        dict[
            RankKey,
            dict[Word, Annotated[int, Field(ge=0, le=10_000)]],
        ],
        Field(max_length=1024),
    ]


class _Checkpoint(_Timed):
    type: Literal["checkpoint"]
    step: Step
    path: Annotated[str, StringConstraints(min_length=1, max_length=4096)]


class _Link(_Timed):
    type: Literal["link"]
    name: Name
    url: Annotated[str, StringConstraints(pattern=re.compile(rf"\A{URL}\Z"))]


class _Notice(_Timed):
    type: Literal["notice"]
    text: Prose


_Event = Annotated[
    _Started
    | _Phase
    | _Resolved
    | _Ports
    | _Columns
    | _Text
    | _Params
    | _Progress
    | _Sample
    | _Pace
    | _Checkpoint
    | _Link
    | _Notice,
    Field(discriminator="type"),
]
_FORMS: dict[str, TypeAdapter[object]] = {"log": TypeAdapter(_Line), "events": TypeAdapter(_Event)}
ADDRESS = TypeAdapter(Address)


def vetted(file: str, line: bytes) -> bytes:
    """The line, or a blank one that keeps the offsets after it."""
    try:
        _FORMS[file].validate_json(line)
    except ValueError:
        return b" " * (len(line) - 1) + b"\n"
    return line

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Result:
    # "warning": the server runs, with less than it could do. "failure": it does not start or loses work.
    level: Literal["ok", "warning", "failure"]
    text: str
    remedy: str = ""


def ok(text: str) -> Result:
    return Result("ok", text)


def warning(text: str, remedy: str = "") -> Result:
    return Result("warning", text, remedy)


def failure(text: str, remedy: str = "") -> Result:
    return Result("failure", text, remedy)

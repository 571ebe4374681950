"""A sweep: the values to try, and the jobs that come of them."""

import itertools
import json
import math
import random
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from runyard.spec import fields

MAX_JOBS = 256
_RANGE = re.compile(r"(uniform|loguniform|int)\(([^,]*),([^,]*)\)")
_Trial = dict[str, Any]


def _bounds(text: str) -> tuple[str, float, float]:
    match = _RANGE.fullmatch(text.strip())
    try:
        kind, low, high = (match[1], float(match[2]), float(match[3])) if match else ("", 0, 0)
    except ValueError:
        raise ValueError("A range takes two numbers, as in uniform(0, 0.1).") from None
    if not kind:
        raise ValueError("Give a list such as [16, 32], or uniform(A, B), loguniform(A, B) or int(A, B).")
    if not (low < high and math.isfinite(high - low)):
        raise ValueError("Give finite bounds, the lower one first.")
    if kind == "loguniform" and low <= 0:
        raise ValueError("loguniform takes bounds above 0.")
    if kind == "int" and (low % 1 or high % 1):
        raise ValueError("int takes whole numbers.")
    return kind, low, high


def _choices(value: Any) -> list[Any] | str:
    if not isinstance(value, list):
        _bounds(str(value))
        return str(value).strip()
    if not value or None in (choices := [fields.one_value(item) for item in value]):
        raise ValueError("Give at least one value, and no empty one.")
    return choices


class Sweep(BaseModel):
    model_config = ConfigDict(extra="forbid")

    method: Literal["grid", "random"] = "grid"
    values: dict[fields.Option, Annotated[Any, BeforeValidator(_choices)]] = Field(max_length=50)
    count: fields.Count | None = None
    seed: fields.Seed = 0
    concurrency: fields.Count | None = None

    @property
    def size(self) -> int:
        return self.count or math.prod(len(choices) for choices in self.values.values())

    def trials(self) -> list[_Trial]:
        """The same for the same seed."""
        if self.method == "grid":
            return [
                dict(zip(self.values, each, strict=True)) for each in itertools.product(*self.values.values())
            ]
        dice = random.Random(self.seed)
        return [
            {name: _draw(dice, choices) for name, choices in self.values.items()} for _ in range(self.size)
        ]

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if not self.values:
            raise ValueError("Name a parameter and its values.")
        if self.method == "random" and not self.count:
            raise ValueError("Give a count: how many jobs to draw.")
        if self.method == "grid" and self.count:
            raise ValueError("A grid runs every combination. A count goes with the method random.")
        if self.method == "grid" and any(isinstance(choices, str) for choices in self.values.values()):
            raise ValueError("A grid takes lists of values. A range goes with the method random.")
        if self.size > MAX_JOBS:
            raise ValueError(f"That makes {self.size:,} jobs, and a sweep has at most {MAX_JOBS}.")
        return self


def _draw(dice: random.Random, choices: list[Any] | str) -> Any:
    if isinstance(choices, list):
        return dice.choice(choices)
    kind, low, high = _bounds(choices)
    if kind == "int":
        return dice.randint(int(low), int(high))
    drawn = (
        dice.uniform(low, high)
        if kind == "uniform"
        else math.exp(dice.uniform(math.log(low), math.log(high)))
    )
    return min(max(float(f"{drawn:.4g}"), low), high)  # short enough to read in a job's name


def spelt(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def trial_spec(spec: Mapping[str, Any], trial: _Trial) -> dict[str, Any]:
    """A recipe gets the values as parameters, a command as variables, anything else as arguments."""
    texts = {name: spelt(value) for name, value in trial.items()}
    name = " ".join([spec["name"][:100], *(f"{key}={' '.join(text.split())}" for key, text in texts.items())])
    one = {key: value for key, value in spec.items() if key != "sweep"} | {"name": name[:200].strip()}
    if spec.get("recipe"):
        return one | {"params": spec.get("params", {}) | trial}
    if spec.get("command"):
        return one | {"env": spec.get("env", {}) | texts}
    given = spec.get("args", [])
    args = [re.sub(r"\{([\w.-]+)\}", lambda match: texts.get(match[1], match[0]), word) for word in given]
    unplaced = [key for key in texts if not any(f"{{{key}}}" in word for word in given)]
    return one | {"args": [*args, *(f"--{key}={texts[key]}" for key in unplaced)]}

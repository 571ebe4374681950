"""Turn pydantic's findings into messages by field."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from runyard.errors import SpecError, suggest

Model = TypeVar("Model", bound=BaseModel)
Location = tuple[int | str, ...]

MAX_ERRORS = 100
_PLAINER = {
    "missing": "This is required.",
    "model_type": "Give a mapping of keys and values.",
    "dict_type": "Give a mapping of keys and values.",
    "list_type": "Give a list, such as [a, b].",
    "int_parsing": "Give a whole number.",
    "int_from_float": "Give a whole number.",
    "float_parsing": "Give a number, such as 0.001 or 1e-3.",
}


def validate(
    model: type[Model],
    data: Any,
    prefix: Location = (),
    keys_at: Callable[[Location], Iterable[str]] | None = None,
) -> Model:
    """Build the model or raise SpecError. `keys_at` gives the keys that a nested mapping allows."""
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        errors: dict[str, list[str]] = {}
        for error in failure.errors()[:MAX_ERRORS]:
            location = tuple(part for part in error["loc"] if part != "[key]")
            cause = error.get("ctx", {}).get("error")
            if isinstance(cause, FieldErrors):
                raise SpecError(cause.errors) from None
            if error["type"] == "extra_forbidden":
                known = keys_at(location[:-1]) if keys_at else model.model_fields
                message = f"Unknown key. {suggest(str(location[-1]), known, most=40)}"
            else:
                message = _PLAINER.get(error["type"]) or str(cause or error["msg"]).removesuffix(".") + "."
            errors.setdefault(".".join(map(str, prefix + location)) or "spec", []).append(message)
        raise SpecError(errors) from None


class Section(BaseModel):
    """A mapping with fixed keys. In YAML, a key with nothing after it is a key left out."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


class FieldErrors(ValueError):
    """Lets a check that spans fields blame particular ones."""

    def __init__(self, errors: dict[str, str]) -> None:
        super().__init__(str(SpecError(errors)))
        self.errors = errors

"""The boxes for an engine's settings and an instance type's options, made from their models."""

from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from jobs.executors.engines.settings import OPTIONS, SETTINGS
from runyard.spec import documents

_SEVERAL_LINES = ("setup", "tolerations")


def setting_boxes(executor: str, values: Mapping[str, Any]) -> list[dict[str, Any]]:
    return _boxes(SETTINGS[executor], "settings", values) if executor in SETTINGS else []


def option_boxes(executor: str, values: Mapping[str, Any]) -> list[dict[str, Any]]:
    return _boxes(OPTIONS[executor], "options", values) if executor in OPTIONS else []


def _boxes(model: type[BaseModel], prefix: str, values: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each has the keys that `shared/field.html` takes."""
    found = []
    for name, field in model.model_fields.items():
        kind, value = get_origin(field.annotation), values.get(name, "")
        has_lines = kind is dict or name in _SEVERAL_LINES
        if isinstance(value, dict | list):
            value = documents.dump(value) if has_lines else " ".join(value)
        found.append(
            {
                "name": f"{prefix}.{name}",
                "label": field.title,
                "help": field.description,
                "value": value,
                "placeholder": "" if field.is_required() else field.default or "",
                "required": field.is_required(),
                "choices": get_args(field.annotation) if kind is Literal else (),
                "lines": 2 if has_lines else 0,
            }
        )
    return found

"""A recipe's parameters as form fields, made from its catalog entry."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from runyard.spec.documents import Bare
from training.catalog import Recipe


@dataclass(frozen=True)
class ParamField:
    key: str
    name: str
    label: str
    help: str
    value: str
    default: str
    choices: list[str]
    suggestions: list[str]
    advanced: bool
    errors: list[str]


def param_fields(
    recipe: Recipe, values: Mapping[str, str], errors: Mapping[str, list[str]]
) -> list[ParamField]:
    fields = []
    for key, info in recipe.params.model_fields.items():
        name = _field_name(recipe, key)
        hints = info.json_schema_extra if isinstance(info.json_schema_extra, dict) else {}
        default = "" if info.default is None else str(info.default)
        field = ParamField(
            key=key,
            name=name,
            label=info.title or key,
            help=info.description or "",
            value=values.get(name, ""),
            default=default.lower() if info.annotation is bool else default,
            choices=_choices(info),
            suggestions=info.examples or [],
            advanced=bool(hints.get("advanced")),
            errors=errors.get(f"params.{key}", []),
        )
        fields.append(field)
    return fields


def params_from(recipe: Recipe, values: Mapping[str, str]) -> dict[str, Any]:
    params: dict[str, Any] = {}
    for key, info in recipe.params.model_fields.items():
        if text := values.get(_field_name(recipe, key), "").strip():
            takes_text = str in (info.annotation, *get_args(info.annotation))
            params[key] = text if takes_text else Bare(text).value()
    return params


def _field_name(recipe: Recipe, key: str) -> str:
    return f"params.{recipe.name}.{key}"


def _choices(info: FieldInfo) -> list[str]:
    if info.annotation is bool:
        return ["true", "false"]
    return list(get_args(info.annotation)) if get_origin(info.annotation) is Literal else []

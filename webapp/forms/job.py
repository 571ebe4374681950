"""The Create Job form: what was typed, as a spec, and a spec as what to type. The spec does the checking."""

import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any, Self

from django.utils.datastructures import MultiValueDict

from runyard.errors import SpecError
from runyard.spec import Code, JobSpec, flags
from runyard.spec.model import DEFAULT_RESULTS, RUN_KEYS
from training.catalog import RECIPES
from webapp.forms import accelerator, image, metrics, mountable, scheduling
from webapp.forms.params import param_fields, params_from
from webapp.forms.rows import COLUMNS, MENUS, VARIABLE_COLUMN, Row, number, to_item, to_rows

_DURATIONS = ("max_runtime", "idle_timeout")
TEXT_FIELDS = ("name", "team", "cluster", "instance", "results", "export_results", "workdir", *_DURATIONS)
_WAYS_TO_RUN = (*RUN_KEYS, "image")
_OWN_ERROR_SLOT = {
    *TEXT_FIELDS,
    *_WAYS_TO_RUN,
    "accelerator",
    "outputs",
    "code",
    "metrics",
    *scheduling.KEYS,
    *("args", "processes", "ports", "access", "labels", "template_name", "template_scope"),
}


class JobForm:
    access_choices = ("owner", "team")
    menus = {
        "type": ["PyTorch"],
        "priority": ["normal", "high", "low"],
        "preempt": ["runonce", "resumable", "restartable"],
        "method": ["grid", "random"],
        "when": ["finish", "failure"],
        "on_divergence": ["tell", "stop", "rollback"],
        "on_finding": ["tell", "stop"],
    }

    def __init__(self, typed: MultiValueDict[str, str]) -> None:
        # Browsers send a text area's line ends as CRLF.
        self.typed = MultiValueDict(
            {name: [text.replace("\r\n", "\n") for text in texts] for name, texts in typed.lists()}
        )
        self.values: dict[str, str] = {name: texts[-1] for name, texts in self.typed.lists() if texts}
        self.run = self.values["run"] if self.values.get("run") in _WAYS_TO_RUN else "recipe"
        self.recipe = self.values.get("recipe") or next(iter(RECIPES))
        self.errors: dict[str, list[str]] = {}

    @classmethod
    def from_spec(cls, spec: Mapping[str, Any], **more: str) -> Self:
        typed = {key: [str(spec[key])] for key in (*TEXT_FIELDS, *RUN_KEYS, "processes") if key in spec}
        typed["run"] = [key for key in _WAYS_TO_RUN if key in spec][:1]
        typed |= accelerator.typed_from(spec) | image.typed_from(spec) | metrics.typed_from(spec)
        typed |= scheduling.typed_from(spec)
        typed["access"] = [spec.get("access", "owner")]
        typed["args"] = [shlex.join(spec.get("args", []))]
        typed["outputs"] = [shlex.join(spec.get("outputs", []))]
        for key in ("ports", "labels"):
            typed[key] = [", ".join(map(str, spec.get(key, [])))]
        typed |= {f"code.{name}": [text] for name, text in spec.get("code", {}).items() if text}
        for name, value in spec.get("params", {}).items():
            text = str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)
            typed[f"params.{spec['recipe']}.{name}"] = [text]
        for key, columns in COLUMNS.items():
            rows = to_rows(key, spec[key]) if key in spec else []
            typed |= {f"{key}.{column}": [row.get(column, "") for row in rows] for column in columns}
        return cls(MultiValueDict(typed | {name: [text] for name, text in more.items()}))

    def preselect(self, **choices: str) -> None:
        """Choose where nothing is chosen yet."""
        for name, choice in choices.items():
            if not self.values.get(name):
                self.values[name] = self.typed[name] = choice

    def spec(self) -> JobSpec:
        """Raises SpecError, after noting its messages beside their fields."""
        data = self.spec_data()
        try:
            spec = JobSpec.from_dict(data)
        except SpecError as error:
            self.errors = error.errors | self.errors
            if self.run != "command":  # the spec's plea for something to run, which has a better one by now
                self.errors.pop("command", None)
        if self.errors:
            raise SpecError(self.errors)
        return spec

    def spec_data(self) -> dict[str, Any]:
        """What is filled in, valid or not. Blank fields are left out."""
        data: dict[str, Any] = {key: self._text(key) for key in TEXT_FIELDS}
        if data["results"] == DEFAULT_RESULTS:
            del data["results"]
        for key in COLUMNS:
            data[key] = (
                self._variables(key)
                if key in VARIABLE_COLUMN
                else [to_item(key, row) for row in self._rows(key)]
            )
        for index, row in enumerate(self._rows("inputs")):
            if row["kind"] == "path" and not row["part"]:
                self.errors[f"inputs.{index}.path"] = ["Give a path inside the results, or mount them all."]
        data |= accelerator.spec_data(self.values) | {"image": image.named(self.values)}
        if self.values.get("image_name") and not data["image"]:
            self.errors["image"] = ["Give the image's name, or choose the node's Python."]
        data |= self._run_data()
        data["code"] = {name: text for name in Code.model_fields if (text := self._text(f"code.{name}"))}
        data["metrics"] = metrics.spec_data(self.typed)
        data["ports"] = [number(port) for port in re.findall(r"[^\s,;]+", self._text("ports"))]
        if self._text("access") != "owner":
            data["access"] = self._text("access")
        try:
            data["outputs"] = list(_split_arguments(self.values.get("outputs", "")))
        except ValueError as error:
            self.errors["outputs"] = [f"{error}. Quote paths as in a shell."]
        data["labels"] = [label.strip() for label in self._text("labels").split(",") if label.strip()]
        data |= scheduling.spec_data(self.values, self.errors)
        data |= {key: number(data[key]) for key in _DURATIONS}
        data["name"] = data["name"] or flags.default_name(data)
        return {key: data[key] for key in JobSpec.model_fields if data.get(key) not in (None, "", [], {})}

    @property
    def field_errors(self) -> dict[str, list[str]]:
        """Messages by top-level key, for the fields that are a single box."""
        grouped: dict[str, list[str]] = {}
        for path, messages in self.errors.items():
            key = path.partition(".")[0]
            if path.startswith("sweep.values."):
                messages = [f"{path.removeprefix('sweep.values.')}: {message}" for message in messages]
            if key in _OWN_ERROR_SLOT:
                grouped.setdefault(key, []).extend(messages)
        return grouped

    @property
    def other_errors(self) -> list[str]:
        """Messages that have no field to stand beside."""
        return [
            f"{path}: {message}"
            for path, messages in self.errors.items()
            for message in messages
            if path.partition(".")[0] not in _OWN_ERROR_SLOT and "." not in path
        ]

    def rows(
        self, offered: Mapping[str, list[mountable.Choice]], team: str
    ) -> dict[str, list[dict[str, Any]]]:
        """Each table's rows with their messages and the choice that they stand for, or a blank one."""
        return {
            key: [
                {
                    **row,
                    "errors": self._errors_under(f"{key}.{row['name'] if key in VARIABLE_COLUMN else index}"),
                    "choice": mountable.chosen(
                        offered.get(key, []), row.get("secret", row.get("name", "")), team
                    ),
                }
                for index, row in enumerate(self._rows(key))
            ]
            or [{}]
            for key in COLUMNS
        }

    @property
    def code(self) -> dict[str, dict[str, Any]]:
        """Each box's value and messages. Those about the whole stand beside the repository."""
        boxes: dict[str, dict[str, Any]] = {
            name: {"value": self._text(f"code.{name}"), "errors": self._errors_under(f"code.{name}")}
            for name in Code.model_fields
        }
        boxes["repository"]["errors"] += self.errors.get("code", [])
        return boxes

    @property
    def metrics(self) -> dict[str, Any]:
        ignored = self.typed.getlist("metrics_ignore")
        return {
            "sources": [(source, label, source in ignored) for source, label in metrics.SOURCES.items()],
            "is_set": bool(metrics.spec_data(self.typed)),
            "errors": {
                key: self._errors_under(f"metrics.{key}") for key in ("folders", "patterns", "ignore")
            },
        }

    @property
    def recipes(self) -> list[dict[str, Any]]:
        return [
            {
                "recipe": recipe,
                "fields": param_fields(
                    recipe, self.values, self.errors if recipe.name == self.recipe else {}
                ),
            }
            for recipe in RECIPES.values()
        ]

    def _run_data(self) -> dict[str, Any]:
        if self.run == "command":
            if not self._text("command") and image.named(self.values):
                self.errors["command"] = ["Give a command, or choose the image's own."]
            return {"command": self.values.get("command", "")}
        if self.run == "image":
            if not image.named(self.values):
                self.errors["image"] = ["Choose the image whose own command is to run."]
            return self._arguments()
        data: dict[str, Any] = {"processes": number(self._text("processes"))}
        if self.run == "recipe":
            recipe = RECIPES.get(self.recipe)
            return data | {
                "recipe": self.recipe,
                "params": params_from(recipe, self.values) if recipe else {},
            }
        if not self._text("script"):
            self.errors["script"] = ["Give the path of a Python file, as the job sees it."]
        return data | self._arguments() | {"script": self._text("script")}

    def _arguments(self) -> dict[str, Any]:
        try:
            return {"args": _split_arguments(self.values.get("args", ""))}
        except ValueError as error:
            self.errors["args"] = [f"{error}. Quote arguments as in a shell."]
            return {}

    def _text(self, name: str) -> str:
        return self.values.get(name, "").strip()

    def _rows(self, key: str) -> list[Row]:
        columns = [self.typed.getlist(f"{key}.{column}") for column in COLUMNS[key]]
        rows = [
            {
                column: text if column == "value" else text.strip()
                for column, text in zip(COLUMNS[key], texts, strict=True)
            }
            for texts in zip_longest(*columns, fillvalue="")
        ]
        return [row for row in rows if any(text for column, text in row.items() if column not in MENUS)]

    def _variables(self, key: str) -> dict[str, str]:
        variables: dict[str, str] = {}
        for row in self._rows(key):
            if row["name"] in variables:
                self.errors[f"{key}.{row['name']}"] = ["This variable is set twice. Remove one."]
            elif key == "secrets" and not row["secret"]:
                self.errors[f"{key}.{row['name']}"] = ["Choose a secret, or remove the row."]
            variables[row["name"]] = row[VARIABLE_COLUMN[key]]
        return variables

    def _errors_under(self, prefix: str) -> list[str]:
        matching = [texts for path, texts in self.errors.items() if f"{path}.".startswith(f"{prefix}.")]
        return [text for texts in matching for text in texts]


def _split_arguments(text: str) -> Sequence[str]:
    with suppress(ValueError):
        if shlex.join(arguments := shlex.split(text)) == text:
            return arguments
    # shlex does not know the backslash that continues a pasted line.
    return shlex.split(text.replace("\\\n", " "))

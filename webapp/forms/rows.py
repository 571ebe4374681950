"""The form's tables: a row of boxes as an item of the spec, and back."""

import re
from collections.abc import Mapping
from typing import Any

Row = dict[str, str]

COLUMNS = {
    "datasets": ("name", "version", "mount"),
    "workspaces": ("name", "mount", "mode"),
    "inputs": ("kind", "source", "part", "mount"),
    "env": ("name", "value"),
    "secrets": ("name", "secret"),
}
# These are mappings in the spec: from a row's name to this column.
VARIABLE_COLUMN = {"env": "value", "secrets": "secret"}
# Menus that always have a value, and so do not show that a row is in use.
MENUS = ("mode", "kind")


def to_rows(key: str, given: Any) -> list[Row]:
    if key in VARIABLE_COLUMN:
        return [{"name": name, VARIABLE_COLUMN[key]: value} for name, value in given.items()]
    return [
        _to_row(key, {name: str(value) for name, value in item.items() if value is not None})
        for item in given
    ]


def to_item(key: str, row: Row) -> dict[str, Any]:
    item: Mapping[str, Any]
    if key == "datasets":
        version = row["name"] and row["version"]
        item = {"name": f"{row['name']}:{version}" if version else row["name"], "mount": row["mount"]}
    elif key == "workspaces":
        item = row | {"mode": "" if row["mode"] == "rw" else row["mode"]}
    elif row["kind"] == "model":
        item = {"model": row["source"], "mount": row["mount"]}
    else:
        parts = {"checkpoint": number(row["part"]) if row["part"] else "latest", "path": row["part"]}
        part = {kind: value for kind, value in parts.items() if kind == row["kind"]}
        item = {"job": number(row["source"].removeprefix("#")), **part, "mount": row["mount"]}
    return {name: value for name, value in item.items() if value != ""}


def number(text: str) -> int | str:
    return int(text) if re.fullmatch("[0-9]{1,18}", text) else text


def _to_row(key: str, item: Row) -> Row:
    if key == "datasets":
        name, _, version = item["name"].partition(":")
        return item | {"name": name, "version": version}
    if key == "inputs":
        kind = next((kind for kind in ("model", "checkpoint", "path") if kind in item), "results")
        part = item.get("checkpoint") or item.get("path", "")
        return item | {"kind": kind, "source": item.get("model") or item.get("job", ""), "part": part}
    return item

"""A file's keys. Those that a translator does not ask for are reported, so none is lost unseen."""

import json
from collections.abc import Mapping
from typing import Any

from runyard.spec.importing.draft import Draft

MAX_ITEMS = 500


class Keys:
    """A value of another shape than was asked for stays behind, and so is reported too."""

    def __init__(self, data: Mapping[str, Any], path: str = "") -> None:
        self.left = {key: value for key, value in data.items() if value not in (None, "", [], {})}
        self.path = path
        self._parts: list[Keys] = []

    def text(self, *spellings: str) -> str:
        key = next((key for key in spellings if is_scalar(self.left.get(key))), None)
        return "" if key is None else as_text(self.left.pop(key))

    def is_set(self, key: str) -> bool:
        return self.text(key).lower() in ("true", "yes", "on", "1")

    def texts(self, key: str) -> list[str]:
        value = self.left.get(key)
        if isinstance(value, list) and all(map(is_scalar, value)):
            return list(map(as_text, self.left.pop(key)))
        return [self.text(key)] if is_scalar(value) else []

    def section(self, key: str) -> "Keys":
        return self._part(self.left.pop(key) if isinstance(self.left.get(key), dict) else {}, key)

    def sections(self, key: str) -> list["Keys"]:
        value = self.left.get(key)
        if not isinstance(value, list) or len(value) > MAX_ITEMS:
            return []
        if not all(isinstance(item, dict) for item in value):
            return []
        return [self._part(item, f"{key}.{index}") for index, item in enumerate(self.left.pop(key))]

    def report_rest(self, draft: Draft, advice: Mapping[str, str]) -> None:
        for key, value in self.left.items():
            draft.leave_out(f"{self.path}{key}: {as_text(value)}", advice.get(key, ""))
        for part in self._parts:
            part.report_rest(draft, advice)

    def _part(self, data: Mapping[str, Any], key: str) -> "Keys":
        self._parts.append(Keys(data, f"{self.path}{key}."))
        return self._parts[-1]


def is_scalar(value: Any) -> bool:
    return isinstance(value, str | int | float)


def as_text(value: Any) -> str:
    return str(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

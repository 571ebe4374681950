"""Judge a spec one value at a time, so that a bad one does not spoil the rest."""

from typing import Any

from runyard.errors import SpecError
from runyard.spec.model import MOUNT_KINDS, RUN_KEYS, JobSpec, mount_clash

# A paste may hold hundreds of these, so each is checked beside only the keys that it can clash with.
_RIVALS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(MOUNT_KINDS, ("results", "code")),
    "ports": ("ports",),
    "labels": ("labels",),
    "env": (),
    "secrets": (),
}


class Sieve:
    def __init__(self) -> None:
        self.passed: dict[str, Any] = {}
        self._mount_points: list[str] = []

    def add(self, key: str, name: str | None, value: Any) -> None:
        """A key's value, a list of one item, or one name of a mapping. Raises SpecError."""
        rivals = {each: self.passed[each] for each in _RIVALS.get(key, self.passed) if each in self.passed}
        if key == "secrets" and name in self.passed.get("env", {}):
            rivals["env"] = {name: ""}
        spec = checked(with_piece(rivals, key, name, value))
        if key in MOUNT_KINDS:
            target = getattr(spec, key)[0].target
            if clash := mount_clash(target, self._mount_points):
                raise SpecError({key: clash})
            self._mount_points.append(target)
        self.passed = with_piece(self.passed, key, name, value)


def with_piece(spec: dict[str, Any], key: str, name: str | None, value: Any) -> dict[str, Any]:
    if name is not None:
        return spec | {key: spec.get(key, {}) | {name: value}}
    return spec | {key: spec.get(key, []) + value if isinstance(value, list) else value}


def checked(part: dict[str, Any]) -> JobSpec:
    runs = {} if part.keys() & {*RUN_KEYS, "image"} else {"command": "true"}
    return JobSpec.from_dict({"name": "imported"} | runs | part)

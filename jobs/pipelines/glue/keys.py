"""Reads a file's keys and remembers which were read, so that the others can be named in a warning."""

from collections.abc import Iterable, Iterator
from typing import Any

from runyard.errors import SpecError, suggest
from runyard.spec.fields import one_value

# No misspellings, though they resemble keys that are read.
_COMPOSERS_OWN = ("eval_batch_size", "save_filename", "load_path")


class Keys:
    def __init__(self, data: Any, path: str = "") -> None:
        if data is not None and not isinstance(data, dict):
            raise SpecError({path or "spec": "Give a mapping of keys and values."})
        self.path = path
        self._data: dict[str, Any] = data or {}
        self._asked: set[str] = set()
        self._read: set[str] = set()
        self._sections: dict[str, Keys] = {}
        for name in self._data:
            self._one(repr(name), name)  # a warning may quote it, and PostgreSQL stores no NUL

    def __contains__(self, name: str) -> bool:
        self._asked.add(name)
        return self._data.get(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._data)

    def at(self, name: str) -> str:
        return f"{self.path}.{name}" if self.path else name

    def raw(self, name: str) -> Any:
        self._asked.add(name)
        self._read.add(name)
        return self._data.get(name)

    def value(self, name: str, default: Any = None) -> Any:
        found = self._one(name, self.raw(name))
        return default if found is None else found

    def text(self, name: str) -> str | None:
        """As it was written, even if that looks like a number."""
        return None if self.value(name) is None else str(self.raw(name))

    def values(self, name: str) -> list[Any]:
        """One value counts as a list of one."""
        found = self.raw(name)
        items = found if isinstance(found, list) else [found]
        return [self._one(name, item) for item in items if item is not None]

    def accept(self, name: str, *fitting: Any) -> None:
        """A key that has no effect needs no warning if it asks for what happens anyway."""
        if name in self and self.value(name) not in fitting:
            self._read.remove(name)

    def section(self, name: str) -> "Keys":
        if name not in self._sections:
            found = self.raw(name)
            is_wrapped = isinstance(found, list) and len(found) == 1  # Composer takes both
            self._sections[name] = Keys(found[0] if is_wrapped else found, self.at(name))
        return self._sections[name]

    def choice(self, name: str, known: Iterable[str]) -> tuple[str, "Keys"]:
        """Composer names a kind by a key, and puts its settings under that."""
        section, kinds = self.section(name), list(known)
        if len(given := list(section)) != 1 or given[0] not in kinds:
            found = f"{' and '.join(given)} cannot be used. " if given else ""
            raise SpecError({section.path: f"{found}Give one of: {', '.join(kinds)}."})
        return given[0], section.section(given[0])

    def unread(self) -> Iterator[tuple[str, str]]:
        """Each key's path, with advice if it looks like a misspelling."""
        for name, value in self._data.items():
            if name in self._sections:
                yield from self._sections[name].unread()
            elif name not in self._read and value is not None:
                advice = suggest(name, self._asked - self._data.keys())
                yield self.at(name), advice if advice.startswith("Did") and name not in _COMPOSERS_OWN else ""

    def _one(self, name: str, found: Any) -> Any:
        try:
            return one_value(found)
        except ValueError as error:
            raise SpecError({self.at(name): str(error)}) from None

"""Errors whose text is meant for the user."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches


class RunyardError(Exception):
    pass


class ServerUnreachable(RunyardError):
    pass


class Conflict(RunyardError):
    """The request is sound, but something stands in its way for now, such as a job that mounts the thing."""


class DiskFull(RunyardError):
    pass


class CannotRun(RunyardError):
    """The program of an exec is missing or not executable. `exit_code` is a shell's for that: 127 or 126."""

    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class SpecError(RunyardError):
    """Bad input, with messages by field. A nested field is a dotted path such as `datasets.0.mount`."""

    def __init__(self, errors: Mapping[str, str | Sequence[str]]) -> None:
        self.errors = {
            field: [messages] if isinstance(messages, str) else list(messages)
            for field, messages in errors.items()
        }
        super().__init__(self.errors)

    def __str__(self) -> str:
        return "\n".join(f"{field}: {text}" for field, texts in self.errors.items() for text in texts)

    def by_key(self) -> dict[str, list[str]]:
        """The API's form: messages under their top-level key, a nested one led by its path."""
        grouped: dict[str, list[str]] = {}
        for field, texts in self.errors.items():
            key, nested, _ = field.partition(".")
            grouped.setdefault(key, []).extend(f"{field}: {text}" if nested else text for text in texts)
        return grouped

    @classmethod
    def from_keys(cls, grouped: Mapping[str, Sequence[str]]) -> "SpecError":
        errors: dict[str, list[str]] = {}
        for key, texts in grouped.items():
            for text in texts:
                field, _, message = text.partition(": ") if text.startswith(f"{key}.") else (key, "", text)
                errors.setdefault(field, []).append(message)
        return cls(errors)


def suggest(word: str, known: Iterable[str], most: int = 12) -> str:
    """A sentence that points from a wrong name to the right ones; empty if there are none."""
    names = list(known)
    if close := get_close_matches(word.lower(), names, n=1, cutoff=0.75):
        return f'Did you mean "{close[0]}"?'
    if not names:
        return ""
    return f"Choose from: {', '.join(names[:most])}{', …' if len(names) > most else '.'}"

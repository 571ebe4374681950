"""A command's flags. Those that a translator does not ask for are reported, so none is lost unseen."""

import re
from collections.abc import Collection, Mapping

from runyard.spec.importing.draft import Draft, quoted


class Options:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.given: dict[str, list[str | None]] = {}
        self.positional: list[str] = []
        self.after_dashes: list[str] = []

    def read(self, words: list[str], short: Mapping[str, str], switches: Collection[str] = ()) -> None:
        """Any flag but a switch takes the next word, unless that is a flag too."""
        left = words[::-1]
        while left:
            word = left.pop()
            if word == "--":
                self.after_dashes = left[::-1]
                return
            if not _is_flag(word):
                self.positional.append(word)
                continue
            flag, equals, value = word.partition("=")
            if flag not in short and word[:2] in short:  # as in -p8888
                flag, equals, value = word[:2], "=", word[2:]
            flag = short.get(flag, flag)
            if not equals and flag not in switches and left and left[-1] != "--" and not _is_flag(left[-1]):
                equals, value = "=", left.pop()
            self.add(flag, value if equals else None)

    def add(self, flag: str, value: str | None) -> None:
        self.given.setdefault(flag, []).append(value)

    def has(self, flag: str) -> bool:
        return self.given.pop(flag, None) is not None

    def all(self, flag: str) -> list[str]:
        values = self.given.pop(flag, [])
        if not all(values):
            self.draft.warn(f"{flag} has no value, and was left out.")
        return [value for value in values if value]

    def one(self, flag: str) -> str:
        *earlier, last = self.all(flag) or [""]
        if set(earlier) - {last}:
            self.draft.warn(f"{flag} is given more than once. Only the last, {quoted(last)}, was kept.")
        return last

    def report_rest(self, advice: Mapping[str, str]) -> None:
        for flag, values in self.given.items():
            for value in values:
                self.draft.leave_out(flag if value is None else f"{flag} {value}", advice.get(flag, ""))
        for stray in filter(None, (self.positional, self.after_dashes)):
            self.draft.leave_out(" ".join(stray), "It belongs to no flag. Are quotes missing?")


def _is_flag(word: str) -> bool:
    return bool(re.match(r"--?[A-Za-z][^\s=]*(=|$)", word))

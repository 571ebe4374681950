"""What a translator gathers, and the spec and warnings that come of it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from runyard.errors import SpecError
from runyard.spec.importing.shell import BLANK, LONG_DASH
from runyard.spec.importing.sieve import Sieve, checked, with_piece
from runyard.spec.model import MAX_ITEMS, RUN_KEYS, JobSpec

MAX_WARNINGS = 200
_CREDENTIAL = re.compile(r"(?i)^([\w.-]{0,100}(?:password|token|api.?key):? ).+", re.DOTALL)
# For a blank that other keys depend on, so that those can be judged.
_STAND_INS = {"image": "image", "code.repository": "https://git.example.com/code"}


@dataclass(frozen=True)
class Gpus:
    """What the job had there. Only a server knows which instance gives that here."""

    count: int  # on each replica
    type: str = ""
    may_regroup: bool = False  # only the total over all replicas was asked for


@dataclass(frozen=True)
class Imported:
    spec: dict[str, Any]
    """Valid, unless a warning says that it has a blank to fill in or nothing to run."""
    warnings: list[str]
    checkable: JobSpec
    """The spec without its blanks."""
    instance: str = ""
    """The other platform's name for its size."""
    gpus: Gpus | None = None


@dataclass
class Draft:
    spec: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    instance: str = ""
    gpus: Gpus | None = None

    def set(self, **values: Any) -> None:
        self.spec |= {key: value for key, value in values.items() if value not in (None, "", [], {})}

    def put(self, key: str, name: str, value: str) -> None:
        """Set a name in `env`, `secrets` or `code`."""
        if self.spec.setdefault(key, {}).get(name, value) != value:
            self.warn(f"{key}.{name} is given more than once. Only the last was kept.")
        self.spec[key][name] = value

    def set_repository(self, url: str) -> None:
        if bare := self.without_credentials(url):
            self.put("code", "repository", bare)

    def without_credentials(self, url: str) -> str:
        bare = re.sub(r"^(https?://)[^/]*@", r"\1", url)
        if bare != url:
            self.warn("The repository's credentials were left out. Save them as a git connection.")
        return bare

    def set_gpus(self, count: int | str, kind: str = "", *, may_regroup: bool = False) -> None:
        if kind and count:
            self.set(accelerator={"type": kind, "count": count})
        if isinstance(count, int) and count:
            self.gpus = Gpus(count, kind, may_regroup)
        elif count and not kind:
            self.warn(f"{quoted(str(count))} is not a number of GPUs. Choose an instance.")

    def warn(self, sentence: str) -> None:
        self.warnings.append(sentence)

    def leave_out(self, what: str, advice: str = "") -> None:
        shown = _CREDENTIAL.sub(r"\1***", what)
        self.warn(f"Left out {quoted(shown)}. {advice}".rstrip())

    def finish(self) -> Imported:
        kept: dict[str, Any] = {}
        sieve = Sieve()
        for key, name, value in self._pieces():
            path = key if name is None else f"{key}.{name}"
            try:
                sieve.add(key, name, value)
            except SpecError as error:
                reason = next(iter(error.errors.values()))[0]
                if not BLANK.search(f"{name} {value}"):
                    self.leave_out(f"{path}: {_shown(value)}", reason)
                    continue
                # Left in place, where it is easy to mend and stops a launch until then.
                self.warn(f"The job cannot launch until {quoted(f'{path}: {_shown(value)}')} is filled in.")
                if path in _STAND_INS:
                    sieve.passed = with_piece(sieve.passed, key, name, _STAND_INS[path])
            kept = with_piece(kept, key, name, value)
        self._warn_of_pitfalls("\n".join([kept.get("command", ""), *kept.get("args", [])]))
        if "name" not in kept:
            self.warn('It has no name, so it is called "imported".')
        if not kept.keys() & {*RUN_KEYS, "image"}:
            self.warn("It has nothing to run. Give a command, a script or an image.")
        # JSON can spell half a character, which no page or terminal can show.
        warnings = [text.encode(errors="replace").decode() for text in dict.fromkeys(self.warnings)]
        if more := warnings[MAX_WARNINGS:]:
            warnings[MAX_WARNINGS:] = [f"There are {len(more):,} more warnings."]
        kept = {"name": "imported"} | kept
        spec = {key: kept[key] for key in JobSpec.model_fields if key in kept}
        gpus = self.gpus if self.gpus and (not self.gpus.type or "accelerator" in sieve.passed) else None
        return Imported(spec, warnings, checked(sieve.passed), self.instance, gpus)

    def _warn_of_pitfalls(self, command: str) -> None:
        if re.search(r"\bmpirun\b", command):
            self.warn("mpirun cannot reach other replicas here. Use bcprun or torchrun.")
        if re.search("[“”„]", command):
            self.warn("The command has curly quotes inside it, which a shell takes for letters.")
        if re.search(rf"(?<!\S){LONG_DASH}[A-Za-z]", command):
            self.warn("The command has a long dash inside it. If that begins a flag, retype it as - or --.")

    def _pieces(self) -> Iterator[tuple[str, str | None, Any]]:
        """Each value that can be judged alone, after those that it depends on."""
        for key in sorted(self.spec, key=lambda key: (key != "results", [*JobSpec.model_fields].index(key))):
            value = self.spec[key]
            if key in ("env", "secrets", "code"):
                yield from ((key, name, item) for name, item in value.items())
            elif isinstance(value, list) and key != "args":
                if len(value) > MAX_ITEMS:
                    self.warn(f"Only the first {MAX_ITEMS} of the {len(value):,} {key} were read.")
                yield from ((key, None, [item]) for item in value[:MAX_ITEMS])
            else:
                yield key, None, value


def whole(text: str) -> int | str:
    """A number if it is one. Other text is for the spec to judge."""
    return int(text) if re.fullmatch("[0-9]{1,9}", text) else text


def quoted(text: str) -> str:
    line = " ".join(text.split())
    return f'"{line[:200]}…"' if len(line) > 200 else f'"{line}"'


def listed(texts: Iterable[str]) -> str:
    *others, last = dict.fromkeys(texts)
    if len(others) > 30:
        others, last = others[:30], f"{len(others) - 29:,} more"
    return f"{', '.join(others)} and {last}" if others else last


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return " ".join(map(_shown, value.values() if isinstance(value, dict) else value))
    return str(value)

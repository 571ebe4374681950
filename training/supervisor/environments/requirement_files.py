"""Find everything that a requirements file draws on: other such files, local paths and variables."""

import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from runyard.unicode import decode
from training.supervisor.job_files import JobFiles
from training.supervisor.launch import SetupError
from training.supervisor.near_paths import near_match

_MAX_BYTES = 8 << 20
_COMMENT = re.compile(r"(^|\s+)#.*$")
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_OPTION = re.compile(r"""(?:^|\s)(-[rcefi]|--[a-z-]+(?=[\s=]))[\s=]*((?:"[^"]*"|'[^']*'|\\.|\S)+)""")
_LONG_OPTIONS = {
    "--requirement": "-r",
    "--constraint": "-c",
    "--editable": "-e",
    "--find-links": "-f",
    "--index-url": "-i",
    "--extra-index-url": "-i",
}
_SETTINGS = {
    "PIP_REQUIREMENT": "-r",
    "PIP_CONSTRAINT": "-c",
    "PIP_FIND_LINKS": "-f",
    "PIP_INDEX_URL": "-i",
    "PIP_EXTRA_INDEX_URL": "-i",
    "PIP_CONFIG_FILE": "-i",
}
# For a path that is named twice.
_THOROUGHNESS = ("-f", "-i", "", "-e")
_LOOKS_LOCAL = re.compile(r"^\.|/|\.(whl|zip|tar|gz|tgz|bz2|tbz|xz|txz)$")


class RequirementFiles:
    """pip alone decides what is valid. A line that makes no sense here is left for it to refuse."""

    def __init__(self, files: JobFiles, path: str, workdir: str, variables: Mapping[str, str]) -> None:
        self._files, self._workdir, self._variables = files, workdir, variables
        self.path = path
        self.texts: dict[str, str] = {}
        # Each local path, with the option that names it: "-e", "-f", "-i", or none.
        self.local: dict[str, str] = {}
        self.mentioned: set[str] = set()
        self._data: dict[str, bytes] = {}
        self._read(path, ())
        for name, option in _SETTINGS.items():
            for value in variables.get(name, "").split():
                self._follow(option, value, f"{workdir}/{name}", ())

    def changed(self) -> list[str]:
        return [path for path, data in self._data.items() if self._files.read(path, _MAX_BYTES) != data]

    def for_pip(self, folder: str, folder_in_job: str) -> str:
        """The file to give pip, which reads few encodings: the original, or else a copy in UTF-8."""
        if all(data.isascii() and b"\0" not in data for data in self._data.values()):
            return self.path
        copies = {path: f"{index}-{os.path.basename(path)}" for index, path in enumerate(self.texts)}
        os.mkdir(folder)
        for path, text in self.texts.items():

            def relocated(match: re.Match[str], path: str = path) -> str:
                option = _LONG_OPTIONS.get(match[1], match[1])
                named = self._path(option, self._expand(_unquoted(match[2])), path)
                if option in ("-r", "-c") and named in copies:
                    named = f"{folder_in_job}/{copies[named]}"
                return (
                    f" {option} {shlex.quote(named)}" if named and option in ("-r", "-c", "-f") else match[0]
                )

            lines = [_OPTION.sub(relocated, line) for line in _lines(text)]
            with open(f"{folder}/{copies[path]}", "w", encoding="utf-8-sig") as copy:
                copy.write("\n".join(lines))
        return f"{folder_in_job}/{copies[self.path]}"

    def _read(self, path: str, including: tuple[str, ...]) -> None:
        if path in including or len(including) > 50:
            raise SetupError(f"{path} includes itself, by way of {including[-1]}.")
        if path in self.texts:
            return
        if self._files.kind(path) != "file":
            raise SetupError(self._missing(path, including))
        if path.endswith((".yml", ".yaml", ".toml", "/setup.py", "/Pipfile")):
            raise SetupError(
                f"{path} is not in pip's requirements format. List its packages in a text file, "
                'where a line "." installs a project with its dependencies.'
            )
        data = self._files.read(path, _MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise SetupError(f"{path} is too large to be a requirements file.")
        self._data[path] = data
        try:
            text = decode(data)
        except UnicodeDecodeError:
            text = data.decode("cp1252", "replace")
        # Files that were joined have a byte order mark in the middle.
        self.texts[path] = text = "\n".join(text.replace("\ufeff", "").splitlines())
        self.mentioned |= set(_VARIABLE.findall(text))
        for line in map(self._expand, _lines(text)):
            if line.startswith("-"):
                for option, value in _OPTION.findall(line):
                    self._follow(
                        _LONG_OPTIONS.get(option, option), _unquoted(value), path, (*including, path)
                    )
            elif line:
                self._follow("", re.split(r";| --?[a-zA-Z]", line)[0].strip(), path, ())

    def _follow(self, option: str, value: str, source: str, including: tuple[str, ...]) -> None:
        path = self._path(option, value, source)
        if path is None:
            return
        if option in ("-r", "-c"):
            if self._files.mount_of(path):
                self._read(path, including)
        elif option in ("", "-e", "-f", "-i") and self._files.kind(path):
            self.local[path] = max(option, self.local.get(path, "-f"), key=_THOROUGHNESS.index)

    def _path(self, option: str, value: str, source: str) -> str | None:
        """The local path that a value names, by pip's rules."""
        if option in ("", "-e"):
            value = re.sub(r"^[\w.-]+\s*(\[[^]]*\])?\s*@\s*|\[[^]]*\]$", "", value)
        if match := re.match(r"(?:git\+)?(file:.*)", value):
            value = unquote(urlsplit(match[1]).path)
            value = value.partition("@")[0] if match[0] != match[1] else value
        elif re.match(r"[A-Za-z][\w+.-]*:|~", value) or not (option or _LOOKS_LOCAL.search(value)):
            return None
        beside = os.path.normpath(os.path.join(os.path.dirname(source), value))
        if option in ("-r", "-c") or (option == "-f" and self._files.kind(beside)):
            return beside
        return os.path.normpath(os.path.join(self._workdir, value))

    def _expand(self, text: str) -> str:
        return _VARIABLE.sub(lambda match: self._variables.get(match[1]) or match[0], text)

    def _missing(self, path: str, including: tuple[str, ...]) -> str:
        subject = f"The requirements file {path}" + (f", which {including[-1]} names," if including else "")
        mount = self._files.mount_of(path)
        if mount is None:
            return f"{subject} is not in the job's code or in any of its mounts."
        if self._files.kind(path) == "folder":
            return f"{subject} is a folder. Name the file in it."
        if not self._files.mount_of(self._files.resolve(path)):
            return f"{subject} is a link to something outside the job's code and mounts."
        near = near_match(self._files, path, [mount.target])
        return f"{subject} does not exist." + (f" Did you mean {near}?" if near else "")


def _lines(text: str) -> list[str]:
    """Without comments. A continued line is joined, and blank ones after it keep the numbering."""
    lines: list[str] = []
    parts: list[str] = []
    for line in [*text.split("\n"), ""]:
        if line.endswith("\\") and not line.lstrip().startswith("#"):
            parts.append(line[:-1])
        else:
            joined = "".join(parts) + (f" {line}" if line.startswith("#") else line)
            lines += [_COMMENT.sub("", joined).strip(), *[""] * len(parts)]
            parts = []
    return lines


def _unquoted(value: str) -> str:
    with suppress(ValueError, IndexError):
        return shlex.split(value)[0]
    return value

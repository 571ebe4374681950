"""The programs that a spec plainly runs, each with its script and arguments."""

import posixpath
import re
from dataclasses import dataclass

from jobs.runs.preflight import shell
from jobs.runs.preflight.view import absolute
from runyard.spec import JobSpec

_MAX_COMMANDS = 50
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_WRAPPERS = ("exec", "time", "nohup", "env")
_RUNNERS = (["uv", "run"], ["poetry", "run"])
# These are given a command as text, which is not read.
_NESTING = ("bash", "sh", "bcprun", "fanout", "eval")
_PYTHON = re.compile(r"python[\d.]*")
_LAUNCHERS = ("torchrun", "deepspeed", "accelerate")
_LAUNCHER_MODULES = ("torch.distributed.run", "torch.distributed.launch")
# With these a launcher's first argument is no Python file.
_NO_FILE = ("-m", "--module", "--no-python", "--no_python")
# These make no file, and move none to safety.
_IDLE = ("", "cd", "echo", "printf", "export", "set", "pwd", "date", "true", "sleep", "nvidia-smi")
READERS = ("cat", "ls", "head", "tail", "wc", "du", "stat", "md5sum", "sha256sum")
_MAY_MOVE = ("source", ".", "eval", "pushd", "popd")


@dataclass(frozen=True)
class Call:
    program: str  # empty for a spec's script and an image's own command
    start: str | None  # None if its folder is not known
    arguments: list[tuple[str, str]]  # each after the field that holds it
    script: str = ""
    field: str = "command"
    is_python: bool = False
    has_default_python: bool = True
    # Whether nothing before it could have made files, and nothing after it could save them.
    is_first: bool = True
    is_last: bool = True
    redirects: tuple[tuple[str, str], ...] = ()

    @property
    def is_opaque(self) -> bool:
        return self.program in _NESTING and not self.script


def calls_of(spec: JobSpec, start: str | None) -> list[Call]:
    if spec.command:
        return _of_command(spec.command, start)
    arguments = [(f"args.{index}", word) for index, word in enumerate(spec.args)]
    return [Call("", start, arguments, spec.script or "", "script", is_python=True)]


def _of_command(line: str, start: str | None) -> list[Call]:
    commands, is_whole = shell.split(line)
    commands, is_whole = commands[:_MAX_COMMANDS], is_whole and len(commands) <= _MAX_COMMANDS
    spoken = [_without_wrappers(command.words) or [""] for command in commands]
    busy = [
        index
        for index, (command, words) in enumerate(zip(commands, spoken, strict=True))
        if command.redirects or not _is_idle(words)
    ]
    savers = [index for index in busy if spoken[index][0] != "tee"]
    calls: list[Call] = []
    is_our_python = not re.search(r"PATH=|\b(uv|poetry) run\b", line)
    for index, (command, (first, *words)) in enumerate(zip(commands, spoken, strict=True)):
        program = posixpath.basename(first)
        script, is_python, arguments = _script(first, words)
        call = Call(
            program,
            start,
            [("command", word) for word in arguments],
            script,
            is_python=is_python,
            has_default_python=is_our_python and first in ("python", "python3", *_LAUNCHERS),
            is_first=not busy or index <= busy[0],
            is_last=is_whole and (not savers or index >= savers[-1]),
            redirects=tuple(command.redirects),
        )
        if command.ending == "||":  # its author expects that it may fail
            return calls
        calls.append(call)
        if first == "cd":
            is_plain = len(words) == 1 and not re.search(r"^-|[\0*?{[]", words[0])
            start = absolute(words[0], start) if is_plain and command.ending not in ("&", "|") else None
        elif first in _MAY_MOVE or shell.UNKNOWN in first:
            start = None
        is_our_python &= first not in (*_MAY_MOVE, "conda", "mamba", "micromamba", "module", "pyenv")
    return calls


def _is_idle(words: list[str]) -> bool:
    if words[:2] in (["pip", "install"], ["pip3", "install"]):
        return not any(word.startswith(("-t", "--target", "--src", "git+")) for word in words)
    return words[0] in (*_IDLE, *READERS)


def _without_wrappers(words: list[str]) -> list[str]:
    kept = (at for at, word in enumerate(words) if word not in _WRAPPERS and not _ASSIGNMENT.match(word))
    rest = words[next(kept, len(words)) :]
    return rest[2:] if rest[:2] in _RUNNERS and rest[2:] and not rest[2].startswith("-") else rest


def _script(first: str, words: list[str]) -> tuple[str, bool, list[str]]:
    """The file that it runs, whether that is Python, and the arguments."""
    program = posixpath.basename(first)
    if program in ("bash", "sh"):
        at = next((at for at, word in enumerate(words) if not re.fullmatch("-[euxv]+", word)), len(words))
        is_file = words[at:] and words[at].endswith(".sh") and not words[at].startswith("-")
        return (words[at], False, words[at + 1 :]) if is_file else ("", False, [])
    if _PYTHON.fullmatch(program):
        at = 0
        while words[at:] and re.fullmatch("-[uOBEIsS]+|-[WX].*", words[at]):
            at += 2 if words[at] in ("-W", "-X") else 1
        head, *rest = words[at:] or [""]
        if head.endswith(".py") and not head.startswith("-"):
            return head, True, rest
        if head != "-m" or not rest or rest[0] not in _LAUNCHER_MODULES:
            return "", False, rest[1:] if head == "-m" else []
        program, words = "torchrun", rest[1:]
    if program in _LAUNCHERS:
        for at, word in enumerate(words):
            if word in _NO_FILE or word.endswith(".sh"):
                return "", False, words[at + 1 :]
            if word.endswith(".py") and not word.startswith("-"):
                return word, True, words[at + 1 :]
        return "", False, []
    return (first if "/" in first and first.endswith((".sh", ".py")) else ""), False, words

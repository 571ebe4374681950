"""Read spec documents without guessing types.

`3.10` is a number to YAML but a tag to its author, and `no` may be a country. So an unquoted scalar
is read as `Bare` text, and the field that receives it decides what it is.
"""

import json
import math
import re
from typing import Any, BinaryIO

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode, YAMLError
from ruamel.yaml.composer import Composer

from runyard import unicode
from runyard.errors import SpecError
from runyard.spec.yaml_writer import TAG
from runyard.spec.yaml_writer import dump as dump

MAX_DOCUMENT_BYTES = 1 << 20
# These three count with aliases expanded.
MAX_NODES = 20_000
MAX_DEPTH = 32
MAX_EXPANDED_CHARACTERS = 4 << 20

_EXPANDED = "with any YAML aliases expanded"
_TOO_DEEP = f"A spec may be nested at most {MAX_DEPTH} levels deep, {_EXPANDED}."
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,99})")
# Spellings whose value says all that was written: `0.5`, `2.0` and `1e-4`, but not `3.10` or `01.5`.
_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)(\.(0|[0-9]*[1-9])|(\.[0-9]*)?[eE][-+]?[0-9]+)")
_HARD_TO_SEE = {
    "^```": "is a Markdown fence: remove it",
    "^ *\t": "is indented with a tab: use spaces",
    "\xa0": "has a no-break space: retype it as a plain one",
    "^ *//": "is a // comment: remove it",
}


class Bare(str):
    """A scalar that was written without quotes."""

    def value(self) -> str | int | float | bool:
        """For a field of no fixed type: a number or truth value where that loses nothing, else text."""
        if self.lower() in ("true", "false"):
            return self.lower() == "true"
        if _INTEGER.fullmatch(self):
            return int(self)
        if _FLOAT.fullmatch(self) and math.isfinite(float(self)):
            return float(self)
        return str(self)


def read(file: BinaryIO) -> str:
    """The text of a spec or the like. Of a file that is too large, the rest is not read."""
    return decode(file.read(MAX_DOCUMENT_BYTES + 1))


def decode(raw: bytes) -> str:
    _check_length(raw)
    try:
        return unicode.decode(raw)
    except UnicodeDecodeError as error:
        line = unicode.decode(raw[: error.start], "replace").count("\n") + 1
        encoding = unicode.unicode_encoding(raw).upper()
        raise _unreadable(f"Line {line} is not valid {encoding}. Save the file as UTF-8.") from None


def load(document: str | bytes) -> Any:
    """Parse JSON or YAML, however the file was saved."""
    _check_length(document)
    text = decode(document) if isinstance(document, bytes) else document.removeprefix("\ufeff")
    try:
        try:
            data = json.loads(text, parse_float=Bare, parse_constant=Bare, object_pairs_hook=_unique)
        except ValueError:
            root = compose(text)
            return None if root is None else _build(root, _Size(), depth=0)
    except RecursionError:
        raise _unreadable(_TOO_DEEP) from None
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise _unreadable(f"Not valid YAML or JSON{place}: {problem}.{_likely_cause(text)}") from None
    _measure(data, _Size(), depth=0)
    return data


def compose(text: str) -> Node | None:
    """The nodes of a YAML text's one document. Empty ones, as after a last `---`, do not count."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = _BoundedComposer
    roots = (root for root in yaml.compose_all(text) if root.tag != TAG + "null")
    first, second = next(roots, None), next(roots, None)
    if second is not None:
        line = second.start_mark.line + 1
        raise _unreadable(f"A second YAML document begins on line {line}, after ---. Give one at a time.")
    return first


def _unreadable(message: str) -> SpecError:
    return SpecError({"spec": message})


def _likely_cause(text: str) -> str:
    for pattern, advice in _HARD_TO_SEE.items():
        if match := re.search(pattern, text, re.MULTILINE):
            return f" Line {text.count(chr(10), 0, match.start()) + 1} {advice}."
    return ""


def _check_length(document: str | bytes) -> None:
    if len(document) > MAX_DOCUMENT_BYTES:
        raise _unreadable(f"A spec may be at most {MAX_DOCUMENT_BYTES >> 20} MiB.")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            shown = key[:200].encode(errors="replace").decode()  # JSON can spell half a character
            raise _unreadable(f'The key "{shown}" is given twice. Keep one.')
        mapping[key] = value
    return mapping


class _Size:
    def __init__(self) -> None:
        self._nodes = self.characters = 0

    def add(self, depth: int, characters: int = 0) -> None:
        self._nodes += 1
        self.characters += characters
        if depth > MAX_DEPTH:
            raise _unreadable(_TOO_DEEP)
        if self._nodes > MAX_NODES:
            raise _unreadable(f"A spec may hold at most {MAX_NODES:,} values, {_EXPANDED}.")
        if self.characters > MAX_EXPANDED_CHARACTERS:
            raise _unreadable(f"A spec may hold at most {MAX_EXPANDED_CHARACTERS:,} characters, {_EXPANDED}.")


class _BoundedComposer(Composer):
    """Stops at the limits as it reads: all of a megabyte of YAML takes many seconds to parse."""

    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self.warn_double_anchors = False  # YAML allows them
        self._size, self._nesting = _Size(), 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_key = isinstance(parent, MappingNode) and index is None
        if not is_key or self._nesting > MAX_DEPTH:
            self._size.add(self._nesting)
        self._nesting += 1
        node = super().compose_node(parent, index)
        self._nesting -= 1
        return node


def _measure(data: Any, size: _Size, depth: int) -> None:
    """JSON has the same limits, so that every spec can be exported as YAML and read again."""
    size.add(depth)
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            _measure(item, size, depth + 1)


def _build(node: Node, size: _Size, depth: int) -> Any:
    size.add(depth, len(node.value) if isinstance(node, ScalarNode) else 0)
    if not str(node.tag).startswith(TAG):
        line = node.start_mark.line + 1
        raise _unreadable(f'Line {line}: YAML reads "{node.tag}" as a tag. Put the value in quotes.')
    if isinstance(node, SequenceNode):
        return [_build(item, size, depth + 1) for item in node.value]
    if isinstance(node, MappingNode):
        return _build_mapping(node, size, depth + 1)
    if node.tag == TAG + "null":
        return None
    return node.value if node.tag == TAG + "str" else Bare(node.value)


def _build_mapping(node: MappingNode, size: _Size, depth: int) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    pairs = []
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, ScalarNode):
            raise _unreadable(f"Line {line}: a key must be plain text. Quote a value that starts with {{.")
        size.characters += len(key.value)
        built = _build(value, size, depth)
        if key.tag != TAG + "merge":
            pairs.append((key.value, built))
            continue
        for source in built if isinstance(built, list) else [built]:
            if not isinstance(source, dict):
                raise _unreadable(f"Line {line}: << takes a mapping or a list of mappings.")
            for name, item in source.items():
                merged.setdefault(name, item)
    return merged | _unique(pairs)

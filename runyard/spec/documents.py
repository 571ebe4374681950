"""Read and write spec documents without guessing types.

`3.10` is a number to YAML but a tag to its author, and `no` may be a country. So an unquoted scalar
is read as `Bare` text, and the field that receives it decides what it is.
"""

import codecs
import io
import json
import math
import re
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode, YAMLError

from runyard.errors import SpecError

MAX_DOCUMENT_BYTES = 1 << 20
MAX_NODES = 20_000  # counted after aliases are expanded
MAX_DEPTH = 32

_TAG = "tag:yaml.org,2002:"
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,99})")
# Spellings whose value says all that was written: `0.5`, `2.0` and `1e-4`, but not `3.10` or `01.5`.
_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)(\.(0|[0-9]*[1-9])|(\.[0-9]*)?[eE][-+]?[0-9]+)")
_SAFE_UNQUOTED = re.compile(r"[A-Za-z_/][\w./@=+-]*([ :][\w./@=+-]+)*", re.ASCII)
_HARD_TO_SEE = {
    "^```": "is a Markdown fence: remove it",
    "^ *\t": "is indented with a tab: use spaces",
    "\xa0": "has a no-break space: retype it as a plain one",
    "^ *//": "is a // comment: remove it",
}
_YAML_WORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}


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


def load(document: str | bytes) -> Any:
    """Parse JSON or YAML, however the file was saved."""
    if len(document) > MAX_DOCUMENT_BYTES:
        raise _unreadable(f"A spec may be at most {MAX_DOCUMENT_BYTES >> 20} MiB.")
    text = decode(document) if isinstance(document, bytes) else document.removeprefix("\ufeff")
    try:
        try:
            return json.loads(text, parse_float=Bare, parse_constant=Bare, object_pairs_hook=_unique)
        except ValueError:
            root = YAML(typ="safe", pure=True).compose(text)
            return None if root is None else _Builder().build(root, depth=0)
    except RecursionError:
        raise _unreadable("The spec is nested too deeply.") from None
    except (YAMLError, AssertionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise _unreadable(f"Not valid YAML or JSON{place}: {problem}.{_likely_cause(text)}") from None


def dump(data: Any) -> str:
    """YAML that readers of versions 1.1 and 1.2 both read back as `data`."""
    yaml = YAML(typ="safe", pure=True)
    yaml.width = 1 << 30
    yaml.indent(mapping=2, sequence=4, offset=2)
    stream = io.StringIO()
    yaml.serialize(_to_node(data), stream)
    return stream.getvalue()


def _unreadable(message: str) -> SpecError:
    return SpecError({"spec": message})


def _likely_cause(text: str) -> str:
    for pattern, advice in _HARD_TO_SEE.items():
        if match := re.search(pattern, text, re.MULTILINE):
            return f" Line {text.count(chr(10), 0, match.start()) + 1} {advice}."
    return ""


def decode(raw: bytes) -> str:
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    else:  # a spec starts with an ASCII character, so a NUL beside it gives UTF-16 away
        encoding = {0: "utf-16-be", 1: "utf-16-le"}.get(raw[:2].find(0), "utf-8")
    try:
        return raw.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise _unreadable(f"Line {line} is not valid {encoding.upper()}. Save the file as UTF-8.") from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise _unreadable(f'The key "{key}" is given twice. Keep one.')
        mapping[key] = value
    return mapping


class _Builder:
    def __init__(self) -> None:
        self.nodes = 0

    def build(self, node: Node, depth: int) -> Any:
        self.nodes += 1
        if self.nodes > MAX_NODES or depth > MAX_DEPTH:
            raise _unreadable("The spec is too large or too deep once its aliases are expanded.")
        line = node.start_mark.line + 1
        if not str(node.tag).startswith(_TAG):
            raise _unreadable(f'Line {line}: YAML reads "{node.tag}" as a tag. Put the value in quotes.')
        if isinstance(node, SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        if isinstance(node, MappingNode):
            return self.build_mapping(node, depth + 1)
        if node.tag == _TAG + "null":
            return None
        return node.value if node.tag == _TAG + "str" else Bare(node.value)

    def build_mapping(self, node: MappingNode, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        pairs = []
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, ScalarNode):
                raise _unreadable(
                    f"Line {line}: a key must be plain text. Quote a value that starts with {{."
                )
            built = self.build(value, depth)
            if key.tag != _TAG + "merge":
                pairs.append((key.value, built))
                continue
            for source in built if isinstance(built, list) else [built]:
                if not isinstance(source, dict):
                    raise _unreadable(f"Line {line}: << takes a mapping or a list of mappings.")
                merged = source | merged
        return merged | _unique(pairs)


def _to_node(data: Any) -> Node:
    if isinstance(data, dict):
        pairs = [(_to_node(key), _to_node(value)) for key, value in data.items()]
        return MappingNode(_TAG + "map", pairs, flow_style=False)
    if isinstance(data, list):
        short = all(isinstance(item, int) for item in data)
        return SequenceNode(_TAG + "seq", [_to_node(item) for item in data], flow_style=short)
    if isinstance(data, str):
        return ScalarNode(_TAG + "str", data, style=_style(data))
    if isinstance(data, float):
        # YAML 1.1 reads 1e-05 as text, and 1.0e-05 as a number.
        return ScalarNode(_TAG + "float", re.sub(r"^(-?\d+)e", r"\1.0e", repr(data)))
    kind = "null" if data is None else type(data).__name__
    return ScalarNode(_TAG + kind, json.dumps(data))


def _style(text: str) -> str | None:
    if _SAFE_UNQUOTED.fullmatch(text) and text.lower() not in _YAML_WORDS:
        return None
    lines = text.removesuffix("\n").split("\n")
    if len(lines) > 1 and lines[0][:1].strip() and lines[-1] and all(map(_is_tidy, lines)):
        return "|"
    return "'" if text.isprintable() and re.search(r'["\\]', text) else '"'


def _is_tidy(line: str) -> bool:
    return line.isprintable() and line == line.rstrip()

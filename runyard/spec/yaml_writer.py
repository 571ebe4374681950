"""Write data as YAML, with quotes wherever a reader might guess another type."""

import io
import json
import re
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode

TAG = "tag:yaml.org,2002:"
_SAFE_UNQUOTED = re.compile(r"[A-Za-z_/][\w./@=+-]*([ :][\w./@=+-]+)*", re.ASCII)
_YAML_WORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}


def dump(data: Any) -> str:
    """YAML that readers of versions 1.1 and 1.2 both read back as `data`."""
    return dump_node(_to_node(data), indents_lists=True)


def dump_node(node: Node, *, indents_lists: bool = False) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.width = 1 << 30
    if indents_lists:
        yaml.indent(mapping=2, sequence=4, offset=2)
    stream = io.StringIO()
    yaml.serialize(node, stream)
    return stream.getvalue()


def _to_node(data: Any) -> Node:
    if isinstance(data, dict):
        pairs = [(_to_node(key), _to_node(value)) for key, value in data.items()]
        return MappingNode(TAG + "map", pairs, flow_style=False)
    if isinstance(data, list):
        short = all(isinstance(item, int) for item in data)
        return SequenceNode(TAG + "seq", [_to_node(item) for item in data], flow_style=short)
    if isinstance(data, str):
        return ScalarNode(TAG + "str", data, style=_style(data))
    if isinstance(data, float):
        # YAML 1.1 reads 1e-05 as text, and 1.0e-05 as a number.
        return ScalarNode(TAG + "float", re.sub(r"^(-?\d+)e", r"\1.0e", repr(data)))
    kind = "null" if data is None else type(data).__name__
    return ScalarNode(TAG + kind, json.dumps(data))


def _style(text: str) -> str | None:
    if _SAFE_UNQUOTED.fullmatch(text) and text.lower() not in _YAML_WORDS:
        return None
    lines = text.removesuffix("\n").split("\n")
    if len(lines) > 1 and lines[0][:1].strip() and lines[-1] and all(map(_is_tidy, lines)):
        return "|"
    return "'" if text.isprintable() and re.search(r'["\\]', text) else '"'


def _is_tidy(line: str) -> bool:
    return line.isprintable() and line == line.rstrip()

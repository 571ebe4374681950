"""Read the numbers out of a line of training output, such as `step 10 | loss 2.31`.

Most of what a job prints is no metric, so a line counts only if it names a step or a well-known metric.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

_KNOWN = (
    *("loss", "acc", "accuracy", "perplexity", "ppl", "f1", "reward", "bleu", "rouge", "auc", "mse"),
    *("mae", "rmse", "wer", "cer", "bpb", "recall"),
)
_STEP_NAMES = ("step", "global_step", "iter", "iteration", "batch")
# What a text must hold, in lower case, to be worth reading line by line.
CUES = tuple({*_KNOWN, "step", "iter", "epoch"} - {"accuracy", "rmse"})
_SPLIT = r"train(?:ing)?|val(?:id(?:ation)?)?|eval(?:uation)?|test"
_GROUPED = "[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])"
_COUNT = f"{_GROUPED}|[0-9]{{1,18}}"
# In ASCII: ignoring case would otherwise take a dotless i, which `float` does not.
_NUMBER = rf"[-+]?(?:(?:{_GROUPED}|[0-9]+)(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?|[-+]?(?a:nan|inf)"
_COUNTER = re.compile(
    r"(?<![\w/.-])(?P<name>global[_ ]step|step|iter(?:ation)?|batch|epoch|rank|default)"
    r"['\"]?\ ?[:=#]?\ ?\[?\ ?['\"]?"
    rf"(?P<count>{_COUNT})(?!\.?[0-9]|\w|%)(?:(?:\s*/\s*|\ (?:out\ )?of\ )(?P<total>{_COUNT}))?",
    re.IGNORECASE,
)
_PAIR = re.compile(
    rf"(?<![\w/.@-])(?:(?P<qualifier>{_SPLIT}|learning|grad)\ )?(?P<name>[^\W\d][\w/.@-]{{0,99}})"
    r"(?:['\"]?\s*(?P<sign>[:=])\s*(?:['\"]|tensor\(|np\.float\d+\()?|\s+)"
    rf"(?P<value>{_NUMBER})(?:%|[mµun]?s\b|[kmg]i?b\b)?(?![\w/:-]|\.\w)",
    re.IGNORECASE,
)
_SCORE = re.compile(
    r"(?P<name>\bacc(?:uracy)?:? )(?P<right>[0-9]{1,9})/(?P<all>[1-9][0-9]{0,8})\b", re.IGNORECASE
)
# Between bars, as in `| global batch size: 256 |`, every word belongs to the name.
_CELL = re.compile(r"\| (?P<words>[a-z]+(?: [a-z]+){1,3})(?: \(\w+\))?:(?= ?[^ |]+ ?(?:\||$))")
_BAR = re.compile(r"\|\s*(?P<count>[0-9]{1,18})/(?P<total>[0-9]{1,18}) \[[0-9:]+<[^,\]]*,[^,\]]*(?P<rest>.*)")
_FRACTION = re.compile(r"[\[(] ?(?P<count>[0-9]{1,18}) ?/ ?(?P<total>[0-9]{1,18})(?![\w/.])")
_HEADING = re.compile(
    r"(?<![\w/.-])(?:(val(?:id(?:ation|ating)?)?|eval(?:uation|uating)?)|test(?:ing)?)(?![\w/.=-])",
    re.IGNORECASE,
)
_ENDS_KNOWN = re.compile(rf"(?:^|[\W_])(?:{'|'.join(_KNOWN)})(?:$|[/@]|_?[0-9l]$|_(?:{_SPLIT}|step|epoch)$)")
_NAMES_SPLIT = re.compile(rf"(?:^|[\W_])(?:{_SPLIT})(?:$|[\W_])")
_NO_SERIES = ("rank", "pid", "timestamp", "line", "port", "seed", "eta")
_DIVIDERS = ("", "|", ",", ";", ":", "-", "]")


@dataclass
class Line:
    values: dict[str, float] = field(default_factory=dict)
    step: int | None = None
    total: int | None = None
    epoch: int | None = None
    epochs: int | None = None
    rank: int | None = None
    is_bar: bool = False


def read(text: str) -> Line:
    text = " ".join(text.split())  # padding would make the patterns try every way to divide it
    if "Namespace(" in text:  # argparse's dump of the settings
        return Line()
    line = _read_json(text) or _read_text(text)
    if line.step is None and not any(map(_is_known, line.values)):
        line.values = {}
    return line


def read_with(pattern: re.Pattern[str], text: str) -> Line | None:
    """Each named group is a series, but for `step`, and `name` with `value`."""
    line = None
    for match in pattern.finditer(text):
        line = line or Line()
        groups = {name: found for name, found in match.groupdict().items() if found is not None}
        if "name" in groups and "value" in groups:
            name = groups.pop("name")
            groups[name] = groups.pop("value")
        for name, found in groups.items():
            try:
                if name == "step":
                    line.step = _whole(found) if len(found) < 19 else None
                else:
                    line.values[name] = float(found.replace(",", ""))
            except ValueError:
                continue
    return line


def _read_json(text: str) -> Line | None:
    try:
        record = json.loads(text[text.index("{") :]) if text.endswith("}") else None
    except (ValueError, RecursionError):
        return None
    if not isinstance(record, dict):
        return None
    line = Line(dict(_numbers(record)))
    for name in (*_STEP_NAMES, "rank"):
        if name in line.values and (count := line.values.pop(name)).is_integer() and abs(count) < 2**53:
            if name == "rank":
                line.rank = int(count)
            elif line.step is None:
                line.step = int(count)
    if 0 <= (epoch := line.values.get("epoch", -1.0)) < 2**53 and type(record["epoch"]) is int:
        line.epoch = int(epoch)
        del line.values["epoch"]
    line.values = {name: value for name, value in line.values.items() if name not in _NO_SERIES}
    return line


def _numbers(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{key}/")
        elif type(value) is float or (type(value) is int and value.bit_length() < 1024):
            yield prefix + key, float(value)
        elif (
            isinstance(value, str)
            and _is_known(key)
            and re.fullmatch(f"(?:{_NUMBER})|[-+]?(?a:infinity)", value, re.IGNORECASE)
        ):
            yield prefix + key, float(value.replace(",", ""))


def _read_text(text: str) -> Line:
    line = Line()
    if bar := _BAR.search(text):
        line.is_bar = True
        text = f"{text.partition('%|')[0].rstrip('0123456789 ')} | {bar['rest']}"

    def take_counter(match: re.Match[str]) -> str:
        name, count = match["name"].lower(), _whole(match["count"])
        total = _whole(match["total"]) if match["total"] else None
        if name in ("rank", "default"):
            line.rank = count
        elif name == "epoch":
            line.epoch, line.epochs = count, total
        elif line.step is None or name.startswith("global"):
            line.step, line.total = count, total
        return "|"

    text = _SCORE.sub(_as_share, _COUNTER.sub(take_counter, text))
    text = (
        _CELL.sub(lambda cell: f"| {cell['words'].replace(' ', '_')}:", text) if text.count("|") > 2 else text
    )
    # As in `Epoch: 1 [640/60000]`. With no epoch before it, it is more often a score.
    if line.step is None and (counted := bar or (line.epoch is not None and _FRACTION.search(text))):
        line.step, line.total = int(counted["count"]), int(counted["total"])
    pairs = [pair for pair in _PAIR.finditer(text) if _is_meant(pair)]
    heading = _HEADING.search(text, 0, pairs[0].start()) if pairs else None
    for pair in pairs:
        name = "_".join(filter(None, pair.group("qualifier", "name"))).lower()
        if heading and not _NAMES_SPLIT.search(name):
            name = f"{'eval' if heading[1] else 'test'}/{name}"
        elif pairs[0]["qualifier"] and _NAMES_SPLIT.search(pairs[0]["qualifier"].lower()) and name in _KNOWN:
            name = f"{pairs[0]['qualifier'].lower()}_{name}"  # `train Loss: 0.6 Acc: 0.7`
        if name not in _NO_SERIES:
            line.values.setdefault(name, float(pair["value"].replace(",", "")))
    return line


def _as_share(score: re.Match[str]) -> str:
    return f"{score['name']}{int(score['right']) / int(score['all'])}"


def _is_meant(pair: re.Match[str]) -> bool:
    """Prose is full of words before numbers, so with no sign between them it takes more."""
    if pair["sign"] or pair["qualifier"] or pair["name"].lower() == "lr" or _is_known(pair["name"]):
        return True
    before, after = pair.string[: pair.start()].rstrip()[-1:], pair.string[pair.end() :].lstrip()[:1]
    return before in _DIVIDERS[1:] and after in _DIVIDERS


def _is_known(name: str) -> bool:
    return bool(_ENDS_KNOWN.search(name.lower()))


def _whole(text: str) -> int:
    return min(int(text.replace(",", "")), 2**62)

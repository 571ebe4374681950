"""No credential has been pasted into the spec, which the whole team can read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

from jobs.runs.preflight.findings import Finding
from jobs.runs.preflight.roles import words_of
from runyard.spec import JobSpec

_MAX_TOKENS = 100
# What it is, the variable that its tools read, and its shape.
_SHAPES = [
    ("a Hugging Face token", "HF_TOKEN", r"hf_[A-Za-z0-9]{34,}"),
    ("a GitHub token", "GITHUB_TOKEN", r"gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{40,}"),
    ("a GitLab token", "GITLAB_TOKEN", r"glpat-[\w-]{20,}"),
    ("a W&B key", "WANDB_API_KEY", r"wandb_v1_\w{40,}|(?:(?<=wandb login )|(?<=--relogin ))[0-9a-f]{40}"),
    ("an AWS access key", "AWS_ACCESS_KEY_ID", r"A[KS]IA[A-Z2-7]{16}\b"),
    ("an NVIDIA key", "NGC_API_KEY", r"nvapi-[\w-]{40,}"),
    ("a Google key", "GOOGLE_API_KEY", r"AIza[\w-]{35}"),
    ("a Slack token", "SLACK_TOKEN", r"xox[abpr]-\d[\w-]{20,}|(?<=hooks\.slack\.com/services/)T[\w/]{30,}"),
    ("a Runyard token", "RUNYARD_TOKEN", r"ry_(?=[\w-]{0,42}[A-Z])[\w-]{43}(?![\w-])"),
    ("an API key", "API_KEY", r"sk-(?:proj|ant|svcacct)-[\w-]{40,}|sk-[A-Za-z0-9]{32,}"),
    ("a signed token", "TOKEN", r"eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{10,}"),
    ("a private key", "PRIVATE_KEY", r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----"),
    ("a token", "TOKEN", r"(?<=Bearer )(?=[\w.+/=-]{0,99}\d)[\w.+/=-]{20,}"),
]
_PATTERNS = [(what, variable, re.compile(rf"(?<![\w-])(?:{shape})")) for what, variable, shape in _SHAPES]
_IN_URL = re.compile(r"://[^\s/:@'\"]{0,200}+:([^\s/@'\"]{1,500}+)@")
# NAME=VALUE or --NAME VALUE. The value is only looked at, since it may hold the next name.
_NAMED = re.compile(
    r"""(?<![\w.-])(?:([\w.-]{1,100}+)=|(--[\w.-]{1,100}+)[ \t]{1,20}+)(?=["']?([^\s"'&;|]{1,500}))"""
)
_PASSWORDS = {"password", "passwd", "passphrase"}
_KEYS = {"token", "secret", "apikey", "credential"}
_KINDS_OF_KEY = {"api", "access", "secret", "private", "auth", "account", "wandb", "license"}
# A variable, a placeholder, a path, a URL, an option or a switch.
_NO_VALUE = re.compile(r"(?i)^[/~.%*-]|[$`{<\[(]|://|^(true|false|none|null|prompt|stdin)$|your|xxx|\s")
# Hashed already, or a word of a vocabulary.
_HARMLESS = {
    "hashed",
    "eos",
    "bos",
    "pad",
    "unk",
    "sep",
    "cls",
    "mask",
    "special",
    "placeholder",
    "no",
    "ask",
}


@dataclass(frozen=True)
class Pasted:
    field: str
    value: str
    what: str
    variable: str


def find(spec: JobSpec) -> list[Pasted]:
    found: dict[tuple[str, str], Pasted] = {}
    for each in islice(_in_spec(spec), _MAX_TOKENS):
        found.setdefault((each.field, each.value), each)
    return list(found.values())


def check(pasted: list[Pasted]) -> Iterator[Finding]:
    for each in pasted:
        variable = each.field.removeprefix("env.") if each.field.startswith("env.") else each.variable
        message = (
            f"This seems to hold {each.what}, which the whole team could read. Save it with "
            f"`runyard secret create NAME`, give the job that secret as {variable}, and "
        )
        use = "remove it here." if each.field.startswith("env.") else "have the program read that variable."
        yield Finding(
            "token", each.field, message + (f'write "${variable}" here.' if each.field == "command" else use)
        )


def masked(text: str, pasted: list[Pasted]) -> str:
    # A short password would blot out ordinary words, and so give itself away.
    for value in sorted((each.value for each in pasted if len(each.value) >= 12), key=len, reverse=True):
        text = text.replace(value, "***")
    return text


def _in_spec(spec: JobSpec) -> Iterator[Pasted]:
    yield from _in_text("command", (spec.command or "").replace("\\\n", " "))
    for index, (before, word) in enumerate(pairwise(["", *spec.args])):
        yield from _in_text(f"args.{index}", word)
        if before.startswith("--") and "=" not in before:
            yield from _by_name(f"args.{index}", before, word)
    swept = spec.sweep.values.items() if spec.sweep else []
    named = [
        *((f"env.{name}", name, value) for name, value in spec.env.items()),
        *((f"params.{name}", "", str(value)) for name, value in spec.params.items()),
        *((f"sweep.values.{name}", "", str(values)) for name, values in swept),
    ]
    for field, name, value in named:
        yield from _in_text(field, value)
        yield from _by_name(field, name, value)


def _in_text(field: str, text: str) -> Iterator[Pasted]:
    if len(text) < 10:
        return
    for what, variable, pattern in _PATTERNS:
        # hf_xxxxxxxx is how a guide writes one.
        yield from (
            Pasted(field, each[0], what, variable) for each in pattern.finditer(text) if len(set(each[0])) > 8
        )
    for each in _IN_URL.finditer(text):
        if not re.search(r"[$`{<*]", each[1]):
            yield Pasted(field, each[1], "a password in a URL", "PASSWORD")
    for each in _NAMED.finditer(text):
        yield from _by_name(field, each[1] or each[2], each[3])


def _by_name(field: str, name: str, value: str) -> Iterator[Pasted]:
    *others, last = words_of(name[:200]) or [""]
    is_key = last in _KEYS or (last == "key" and bool(_KINDS_OF_KEY.intersection(others)))
    if not (is_key or last in _PASSWORDS) or _HARMLESS.intersection(others) or _NO_VALUE.search(value):
        return
    if last in _PASSWORDS and len(value) >= 4:
        yield Pasted(field, value, "a password", "PASSWORD")
    # A secret's name, such as prod-db-login-2, has no long run of letters and digits.
    elif is_key and any(not run.isalpha() or len(run) >= 20 for run in re.findall("[A-Za-z0-9]{10,}", value)):
        yield Pasted(field, value, "a key or token", "API_KEY" if "key" in last else "TOKEN")

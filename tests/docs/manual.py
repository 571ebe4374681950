"""The pages of the manual, with their links, headings and commands."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/**/*.md"))]


@dataclass(frozen=True)
class Command:
    """A line of a `sh` or `console` fence, or a whole `python` one."""

    page: str
    language: str
    text: str
    output: str | None = None

    def __str__(self):
        return f"{self.page}: {self.text}"

    def is_among(self, patterns):
        return any(re.search(pattern, str(self)) for pattern in patterns)


def name_of(page):
    return str(page.relative_to(ROOT))


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def fences(page, *languages):
    return [each.content for each in _tokens(page) if each.type == "fence" and each.info in languages]


def links(page):
    """Those into the repository, as a path and an anchor."""
    inline = [child for token in _tokens(page) for child in token.children or ()]
    targets = [
        each.attrs.get("href") or each.attrs["src"] for each in inline if each.type in ("link_open", "image")
    ]
    local = [target.partition("#") for target in targets if not re.match("https?:", target)]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in local]


def anchors(page):
    """As GitHub derives them from headings."""
    tokens = _tokens(page)
    titles = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def reading_order():
    """The README, then each chapter of its table, followed by the pages of its folder that it links to."""
    table = README.read_text().partition("## Manual")[2]
    order = [README]
    for chapter in (ROOT / path for path in re.findall(r"\((docs/[\w-]+\.md)\)", table)):
        order += [chapter, *(path for path, _ in links(chapter) if path.parent == chapter.with_suffix(""))]
    return list(dict.fromkeys(order))


def commands(page):
    for token in _tokens(page):
        if token.type != "fence":
            continue
        if token.info == "python":
            yield Command(name_of(page), "python", token.content)
        elif token.info == "console":
            for call in re.split(r"(?m)^\$ ", token.content)[1:]:
                line, _, output = call.partition("\n")
                yield Command(name_of(page), "sh", line, output)
        elif token.info == "sh":
            for line in re.sub(r"\\\n *", "", token.content).splitlines():
                if line := re.sub(r"(^| +)# .*", "", line):
                    yield Command(name_of(page), "sh", line)


@cache
def all_commands():
    return [command for page in reading_order() for command in commands(page)]


def localised(text, places):
    """With each pattern of `places` replaced, after which it may name no host but this one."""
    for pattern, place in places.items():
        text = re.sub(pattern, place, text)
    hosts = {urlsplit(url).hostname for url in re.findall(r"(?:https?|ssh|git)://[^\s\"']+", text)}
    hosts |= set(re.findall(r"[\w.-]*example\.(?:com|org)", text))
    outside = [host for host in hosts if host != "127.0.0.1" and not host.endswith(".localhost")]
    assert not outside, f"Give {outside} a place on loopback, or list the command as not run."
    return text

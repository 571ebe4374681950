"""Links from a job's page to other places: those it announces, and those that trackers' clients print."""

import re

from training.supervisor.records import Events

MAX_LINKS = 20
URL = r"https?://[^\s\x00-\x1f\x7f/@]+(?:/[^\s\x00-\x1f\x7f]{0,2000})?"
_COLOUR = r"(?:\x1b\[[0-9;]*m)*"
_PRINTED = re.compile(rf"View run .{{0,300}}?\bat:? {_COLOUR}({URL})")


class Links:
    def __init__(self, events: Events) -> None:
        self._events = events
        self._known: dict[str, str] = {}

    def add(self, name: object, url: object) -> bool:
        """False if the link is unusable. A later one of the same name replaces it."""
        if not (isinstance(name, str) and isinstance(url, str) and re.fullmatch(URL, url)):
            return False
        if not (0 < len(name) <= 100 and name.isprintable() and len(url) <= 2000):
            return False
        name = self._events.mask(name)
        if self._events.mask(url) != url or (name not in self._known and len(self._known) >= MAX_LINKS):
            return False
        if self._known.get(name) != url:
            self._known[name] = url
            self._events.add("link", name=name, url=url)
        return True

    def find_in(self, log_text: str) -> None:
        if "View run " in log_text:
            for url in _PRINTED.findall(log_text):
                if "/runs/" in url:
                    self.add("MLflow" if "#/experiments/" in url else "W&B", url)

from runyard.errors import RunyardError


class Stopped(Exception):
    """The transfer was cancelled, or another of its threads has failed."""


class Interrupted(RunyardError):
    """The network or the other side failed in a way that may pass. What has arrived is kept."""


class AddressRefused(RunyardError):
    pass


class BadArchive(RunyardError):
    """Trying the same archive again would not help."""


def quoted(name: str) -> str:
    """A name from outside, fit for a message: short, and without characters that a terminal obeys."""
    shown = name if len(name) <= 200 else f"{name[:200]}…"
    return '"' + "".join(each if each.isprintable() else ascii(each)[1:-1] for each in shown) + '"'

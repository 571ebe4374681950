from runyard.errors import RunyardError


class Stopped(Exception):
    """The transfer was cancelled, or another of its threads has failed."""


class Interrupted(RunyardError):
    """The network or the other side failed in a way that may pass. What has arrived is kept."""


class AddressRefused(RunyardError):
    pass


class BadArchive(RunyardError):
    """Trying the same archive again would not help."""

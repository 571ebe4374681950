"""What a recipe tells the person who reads its log."""

import os
import sys


class UserError(Exception):
    """A mistake that the user can correct. It ends the run with this one line and no traceback."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def say(message: str) -> None:
    """Print once for the whole run, however many processes it has."""
    if os.environ.get("RANK", "0") == "0":
        # A file's name or text must not end the run in a locale that cannot spell it.
        encoding = sys.stdout.encoding or "utf-8"
        print(message.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def brief(error: BaseException) -> str:
    """A library's message as one line of modest length."""
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= 300 else text[:300] + "..."

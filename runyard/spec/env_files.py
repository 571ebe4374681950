"""Read a .env file. Values stay as they were written: `$HOME` is not expanded."""

import io
import re

from dotenv.parser import parse_stream

from runyard.errors import SpecError
from runyard.spec.fields import VARIABLE_PATTERN


def read(text: str) -> dict[str, str]:
    """Raises SpecError under `env`. It names the line and never shows it, since that may hold a token."""
    variables = {}
    # `dotenv_values` would log a line that it cannot read, and go on without it.
    for binding in parse_stream(io.StringIO(text, newline=None)):
        written = binding.original.string
        line = binding.original.line + written.count("\n", 0, len(written) - len(written.lstrip()))
        if binding.key is None and not binding.error:
            continue  # a comment
        if binding.key is None or binding.value is None:
            raise _refusal(line, "is not NAME=VALUE, or has a quote out of place. A comment starts with #.")
        if not re.fullmatch(VARIABLE_PATTERN, binding.key):
            raise _refusal(line, "needs a name of letters, digits and underscores, not a digit first.")
        if re.match(r"[^=]*=\s*[“„‘]", written):
            raise _refusal(line, "has curly quotes around its value. Retype them as straight ones.")
        variables[binding.key] = binding.value
    return variables


def _refusal(line: int, fault: str) -> SpecError:
    return SpecError({"env": f"Line {line} {fault}"})

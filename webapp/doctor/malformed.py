"""Settings that keep Django from loading, and so would keep `doctor` from checking anything else."""

import os
import re
from importlib import import_module

from runyard.errors import RunyardError
from webapp.doctor.results import Result, failure

found: list[Result] = []


def set_aside() -> None:
    """Unsets each variable that is refused, until the settings load."""
    while True:
        try:
            import_module("webapp.settings")
            return
        except RunyardError as error:
            names = [name for name in re.findall(r"RUNYARD_[A-Z_]+", str(error)) if name in os.environ]
            if not names:
                raise
            del os.environ[names[0]]
            found.append(failure(str(error), f"The other checks go on as if {names[0]} were not set."))

"""What users import. Names load on first use, so `track` works where nothing else is installed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from runyard import track
    from runyard.client import Client
    from runyard.errors import RunyardError, SpecError
    from runyard.pretraining import create_pretraining_run
    from runyard.spec import JobSpec

__version__ = "0.1.0"
__all__ = ["Client", "JobSpec", "RunyardError", "SpecError", "create_pretraining_run", "track"]

_MODULES = {
    "Client": "client",
    "JobSpec": "spec",
    "RunyardError": "errors",
    "SpecError": "errors",
    "create_pretraining_run": "pretraining",
}


def __getattr__(name: str) -> Any:
    if name == "track":
        return import_module("runyard.track")
    if name in _MODULES:
        return getattr(import_module(f"runyard.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'runyard' has no attribute {name!r}")

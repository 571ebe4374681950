"""Change a module once the job has imported it. This loads nothing and keeps to Python 3.8."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any


def after_import(name: str, change: Callable[[Any], None]) -> None:
    sys.meta_path.insert(0, _Finder(name, change))


class _Finder:
    """Lets the other finders find the module."""

    def __init__(self, name: str, change: Callable[[Any], None]) -> None:
        self._name, self._change = name, change
        self._asking = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self._name or self._asking:
            return None
        from importlib.util import find_spec

        self._asking = True
        try:
            spec: Any = find_spec(name)
        finally:
            self._asking = False
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader, self._change)
        return spec


class _Loader:
    def __init__(self, loader: Any, change: Callable[[Any], None]) -> None:
        self._loader, self._change = loader, change

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._change(module)

"""Builds runyard-client from the main distribution's code and metadata, so that the two cannot drift."""

import re
import runpy
import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

# An sdist must stand alone, so it carries what it needs of the repository in this folder.
CARRIED = "repository"
BORROWED = ("runyard", "pyproject.toml", "LICENSE")


def repository(root: str) -> Path:
    carried = Path(root, CARRIED)
    return carried if carried.is_dir() else Path(root).parents[1]


class Metadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        source = repository(self.root)
        main = tomllib.loads((source / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        ranges = {re.split(r"[^\w.-]", line)[0]: line for line in main["dependencies"]}
        metadata["version"] = runpy.run_path(str(source / "runyard/__init__.py"))["__version__"]
        metadata["requires-python"] = main["requires-python"]
        metadata["dependencies"] = [ranges[name] for name in self.config["libraries"]]
        metadata["scripts"] = {"runyard": main["scripts"]["runyard"]}


class Files(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        source = repository(self.root)
        if self.target_name == "sdist":
            build_data["force_include"] |= {str(source / name): f"{CARRIED}/{name}" for name in BORROWED}
        else:
            build_data["force_include"][str(source / "runyard")] = "runyard"
            build_data["extra_metadata"][str(source / "LICENSE")] = "LICENSE"

"""Google's, Oracle's, Azure's and Databricks' stores, through their fsspec drivers."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from training.catalog.locations import split_location
from training.engine.console import brief
from training.engine.stores.base import Outage, Store


@dataclass(frozen=True)
class Driver:
    module: str
    file_system: str
    root: str = ""


# Runyard's extras have the names of the schemes.
DRIVERS = {
    "gs": Driver("gcsfs", "GCSFileSystem"),
    "oci": Driver("ocifs", "OCIFileSystem"),
    "azure": Driver("adlfs", "AzureBlobFileSystem"),
    "dbfs": Driver("fsspec_databricks", "DatabricksFileSystem", root="dbfs:/"),
}


class DriverStore(Store):
    def __init__(self, location: str, parameter: str, scheme: str, path: str) -> None:
        super().__init__(location, parameter)
        driver = DRIVERS[scheme]
        remedy = f'Install Runyard\'s extra "{scheme}" on the nodes, or add the package to the requirements'
        module = self.require(driver.module, remedy)
        self._root = driver.root + path
        with self._explained(""):
            self._files = getattr(module, driver.file_system)(**_options(scheme))

    def sizes(self) -> dict[str, int]:
        with self._explained(""):
            self._files.invalidate_cache()
            if self._files.isfile(self._root):
                return {"": self._files.size(self._root)}
            found = self._files.find(self._root, detail=True) or {}
        # By depth, since a driver may spell the scheme or the bucket in its own way, as in bucket@namespace.
        depth = len(self._steps(self._root))
        return {
            "/".join(self._steps(path)[depth:]): about["size"]
            for path, about in found.items()
            if about["type"] == "file" and not path.endswith("/")
        }

    def _steps(self, path: str) -> list[str]:
        return split_location(path)[1].strip("/").split("/")

    def get(self, name: str, target: Path) -> None:
        with self._explained(name):
            self._files.get_file(self._path(name), str(target))

    def put(self, source: Path, name: str) -> None:
        with self._explained(name):
            self._files.put_file(str(source), self._path(name))

    def delete(self, name: str) -> None:
        with self._explained(name), suppress(FileNotFoundError):
            self._files.rm_file(self._path(name))

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}" if name else self._root

    @contextmanager
    def _explained(self, name: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise self.error(name, "there is no such bucket or file") from None
        except (PermissionError, ValueError) as error:
            raise self.error(name, f"access was refused: {brief(error)}") from None
        # Each driver passes on its own client's errors.
        except Exception as error:
            raise self.error(name, brief(error), Outage) from None


def _options(scheme: str) -> dict[str, Any]:
    """A secret is a variable, so credentials that these drivers expect in a file may come as JSON."""
    if scheme == "gs" and (key := os.environ.get("GOOGLE_CREDENTIALS")):
        return {"token": json.loads(key)}
    if scheme == "oci" and (config := os.environ.get("OCI_CONFIG")):
        return {"config": json.loads(config)}
    return {}

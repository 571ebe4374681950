"""Skip a test, with the reason, on a machine that lacks what it needs."""

import os
import shutil
from pathlib import Path

import pytest


def program(*names):
    for name in names:
        if path := shutil.which(name):
            return path
    pytest.skip(f"{names[0]} is not installed")


def data(name):
    root = os.environ.get("RUNYARD_TEST_DATA")
    if not root or not (Path(root) / name).exists():
        pytest.skip(f"RUNYARD_TEST_DATA does not name a folder that holds {name}")
    return Path(root) / name

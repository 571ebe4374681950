from importlib.metadata import distributions
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

PINS = Path(__file__).parents[2] / "constraints.txt"


def test_each_pin_installs_on_every_python_that_is_promised():
    """Given one that does not, pip says nothing and tries version after version of torch."""
    pins = [line.split("==") for line in PINS.read_text().splitlines() if "==" in line]
    pinned = {(canonicalize_name(name), version) for name, version in pins}
    needs = {
        each.name: SpecifierSet(each.metadata.get("Requires-Python") or "")
        for each in distributions()
        if (canonicalize_name(each.name), each.version.partition("+")[0]) in pinned
    }
    assert len(needs) > len(pinned) / 2
    assert [name for name in needs if not all(v in needs[name] for v in ("3.11.0", "3.12.0", "3.13.0"))] == []

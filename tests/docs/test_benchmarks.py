"""Each benchmark of the manual runs to its end. Whether it meets its targets is not a test's business."""

import os
import re
import subprocess
import sys

import pytest

from tests.docs import elsewhere, manual

pytestmark = [pytest.mark.full, pytest.mark.long, pytest.mark.timeout(3600)]


@pytest.mark.parametrize("line", elsewhere.lines(elsewhere.BENCHMARKS), ids=lambda line: line.split()[-1])
def test_a_benchmark_prints_its_figures(line):
    if line.startswith("sudo ") and os.geteuid() != 0:
        pytest.skip("needs root")
    arguments = line.partition(".venv/bin/python ")[2].split()
    done = subprocess.run([sys.executable, *arguments], cwd=manual.ROOT, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    assert re.search(r"(?m)^\| Measure +\| Result", done.stdout)
    # A crash after a first table exits with 1, as a missed target does.
    assert "Traceback" not in done.stderr
    assert done.returncode == (": MISSED" in done.stdout)

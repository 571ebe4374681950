import subprocess
import sys

import pytest

from training.supervisor.stacks import Stacks


@pytest.mark.parametrize(
    ("source", "is_rank"), [("import worker", True), ("import worker; worker.serve()", False)]
)
def test_importing_a_loaders_code_makes_no_rank_a_loader(tmp_path, source, is_rank):
    (folder := tmp_path / "data/_utils").mkdir(parents=True)
    serve = "def serve():\n    print(flush=True); input()\n"
    (folder / "worker.py").write_text(serve + "serve()" * is_rank)
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", source], cwd=folder, **pipes) as process:
        process.stdout.readline()
        found = Stacks(lambda: [0, process.pid], str).glance()
        process.communicate(b"\n")
    assert bool(found) == is_rank

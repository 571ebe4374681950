"""What a cached environment and a checkout add to a launch: python -m benchmarks.environments"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.first_line import LINE
from benchmarks.report import figure, machine, table
from benchmarks.server import Server
from benchmarks.waiting import wait_until

TARGET_MS = 1000
# Packages that the node lacks, one of them with compiled code, beside some that it has.
REQUIREMENTS = "torch\ntransformers\neinops\nscikit-learn\nsentencepiece\n"


def to_first_line(server: Server, code: dict[str, Any] | None) -> float:
    """The line is Python's, so that a slower start of the interpreter counts too."""
    spec = {"name": "benchmark", "command": f"python -c 'print(\"{LINE}\")'", "code": code}
    started = time.perf_counter()
    job = server.client.submit(spec)["id"]
    wait_until(lambda: LINE in server.log(job).splitlines(), f"the first line of job {job}")
    seconds = time.perf_counter() - started
    server.client.wait(job)
    return seconds


def make_repository(folder: Path) -> None:
    folder.mkdir()
    (folder / "requirements.txt").write_text(REQUIREMENTS)
    author = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
    for arguments in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Requirements"]):
        subprocess.run(["git", "-C", folder, *arguments], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--launches", type=int, default=15)
    launches = parser.parse_args().launches
    with tempfile.TemporaryDirectory() as folder:
        make_repository(repository := Path(folder, "repository"))
        with Server(Path(folder), {"RUNYARD_REPOSITORY_ROOTS": str(repository)}) as server:
            checkout = {"repository": str(repository)}
            whole = checkout | {"requirements": "requirements.txt"}
            first = to_first_line(server, whole)
            turns = [
                [to_first_line(server, code) for code in (None, checkout, whole)] for _ in range(launches)
            ]
    plain, with_code, with_both = (1000 * statistics.median(times) for times in zip(*turns, strict=True))
    rows = [
        figure("The first launch, which builds", first, "s", decimals=1),
        figure("A launch with no code, median", plain, "ms"),
        figure("The checkout adds", with_code - plain, "ms"),
        figure("The cached environment adds", with_both - with_code, "ms", under=TARGET_MS),
        figure("The second launch, with both, adds", 1000 * turns[0][2] - plain, "ms", under=TARGET_MS),
    ]
    print(f"{machine()}\n\n{table(rows)}")
    sys.exit(any(row.missed for row in rows))


if __name__ == "__main__":
    main()

"""How long the `runyard` command takes, start to exit: python -m benchmarks.cli"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.report import figure, table
from benchmarks.server import Server
from benchmarks.waiting import wait_until

TARGET_MS = 300
JOBS = 20


def milliseconds(command: list[str], env: dict[str, str]) -> float:
    started = time.perf_counter()
    subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)
    return 1000 * (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=21)
    runs = parser.parse_args().runs
    runyard = str(Path(sys.executable).with_name("runyard"))
    measures = {
        "A bare interpreter": ([sys.executable, "-c", "pass"], None),
        "`runyard --help`": ([runyard, "--help"], TARGET_MS),
        "`runyard template list`": ([runyard, "template", "list"], TARGET_MS),
        f"`runyard job list`, {JOBS} jobs": ([runyard, "job", "list"], TARGET_MS),
        "`runyard job run --dry-run`": ([runyard, "job", "run", "-n", "a", "-c", "ls", "--dry-run"], None),
    }
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        jobs = [server.submit("true") for _ in range(JOBS)]
        wait_until(lambda: all(map(server.has_succeeded, jobs)), "the jobs to end")
        # With bytecode, as after an install, and with no saved login in the way.
        env = {
            "PATH": os.environ["PATH"],
            "HOME": folder,
            "RUNYARD_HOME": f"{folder}/home",
            "PYTHONPYCACHEPREFIX": f"{folder}/bytecode",
        }
        # In turns, so that a busy moment costs each alike. The first turn compiles, and does not count.
        _, *turns = (
            [milliseconds(command, env) for command, _ in measures.values()] for _ in range(runs + 1)
        )
    rows = [
        figure(measure, statistics.median(times), "ms", under=target)
        for (measure, (_, target)), times in zip(measures.items(), zip(*turns, strict=True), strict=True)
    ]
    print(f"Medians of {runs} runs.\n\n{table(rows)}")
    sys.exit(any(row.missed for row in rows))


if __name__ == "__main__":
    main()

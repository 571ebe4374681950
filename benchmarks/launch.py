"""Measure how fast Runyard starts a job and itself, and what it costs when idle. Exits 1 on a miss."""

import argparse
import math
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks import first_line, footprint, peer_environments, ray_cluster
from benchmarks.report import Row, figure, machine, table
from benchmarks.server import Server

JOBS = 40
RESTARTS = 5
FIRST_LINE_TARGET_MS = 300
RESTART_TARGET_SECONDS = 3
MEMORY_TARGET_MB = 200


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.launch", description=__doc__)
    parser.add_argument("--no-peer", action="store_true", help="neither install nor run Ray")
    options = parser.parse_args()

    print(machine())
    rows = _measure_runyard()
    if not options.no_peer:
        rows += _measure_ray()
    print(f"\n{table(rows)}")
    return 1 if any(row.missed for row in rows) else 0


def _measure_runyard() -> list[Row]:
    with tempfile.TemporaryDirectory(prefix="runyard-benchmark-") as folder, Server(Path(folder)) as server:
        print(f"Runyard, sandbox {server.sandbox}: {JOBS} shell jobs", flush=True)
        launches = first_line.measure(server, JOBS)
        print("Runyard: the starter run, pages, idling, restarts", flush=True)
        server.run_recipe()
        server.visit_pages()
        idle = footprint.measure(server.pid)
        restarts = [server.time_restart() for _ in range(RESTARTS)]
    return [
        figure(
            f"Restart to healthy, slowest of {RESTARTS}",
            max(restarts),
            "s",
            under=RESTART_TARGET_SECONDS,
            decimals=2,
        ),
        figure("Idle memory", idle.resident_bytes / 1e6, "MB", under=MEMORY_TARGET_MB),
        Row("Idle CPU", f"{idle.cpu_percent:.1f}% of a core"),
        Row("Server has imported torch", "yes" if idle.has_torch else "no", "no", missed=idle.has_torch),
        *_first_line_rows("Runyard", launches, FIRST_LINE_TARGET_MS),
    ]


def _measure_ray() -> list[Row]:
    name = f"Ray Jobs {ray_cluster.VERSION}"
    print(f"{name}: {JOBS} shell jobs", flush=True)
    try:
        return _first_line_rows(name, ray_cluster.measure_apart("first line", JOBS))
    except peer_environments.Unavailable as reason:
        print(f"{name} is skipped, {reason}")
        return [Row(f"Submit to first line, {name}", "skipped")]


def _first_line_rows(system: str, seconds: list[float], target_ms: int | None = None) -> list[Row]:
    p95 = sorted(seconds)[math.ceil(0.95 * len(seconds)) - 1]
    return [
        figure(f"Submit to first line, {system}, {name}", 1000 * value, "ms", under=target_ms)
        for name, value in (("median", statistics.median(seconds)), ("p95", p95))
    ]


if __name__ == "__main__":
    sys.exit(main())

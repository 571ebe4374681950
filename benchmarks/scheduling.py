"""Measure a scheduling pass on a large cluster, and a burst of jobs beside Ray Jobs. Exits 1 on a miss."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import burst, peer_environments, ray_cluster
from benchmarks.report import Row, figure, machine, table
from benchmarks.server import Server

JOBS = 30
PASS_TARGET_SECONDS = 1
TIMES_SOONER_TARGET = 5


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scheduling", description=__doc__)
    parser.add_argument("--no-peer", action="store_true", help="neither install nor run Ray")
    options = parser.parse_args()
    print(machine(), flush=True)
    rows = [*_pass_rows(), *_burst_rows(with_peer=not options.no_peer)]
    print(f"\n{table(rows)}")
    return 1 if any(row.missed for row in rows) else 0


def _pass_rows() -> list[Row]:
    with tempfile.TemporaryDirectory(prefix="runyard-benchmark-") as folder:
        env = {name: value for name, value in os.environ.items() if not name.startswith("RUNYARD_")}
        env |= {"RUNYARD_HOME": folder, "DJANGO_SETTINGS_MODULE": "webapp.settings"}
        found = json.loads(
            subprocess.check_output([sys.executable, "-m", "benchmarks.crowded_cluster"], env=env)
        )
    passes = {
        "Placement alone, empty cluster": "placing, empty",
        "Placement alone, full cluster": "placing, full",
        "Pass with its database reads, full cluster": "whole pass",
    }
    return [
        *(
            figure(name, max(found[key]), "s", under=PASS_TARGET_SECONDS, decimals=2)
            for name, key in passes.items()
        ),
        figure(
            f"Filling the empty cluster with {found['replicas']:,} replicas",
            found["filling"],
            "s",
            decimals=1,
        ),
    ]


def _burst_rows(with_peer: bool) -> list[Row]:
    with tempfile.TemporaryDirectory(prefix="runyard-benchmark-") as folder, Server(Path(folder)) as server:
        ours = burst.measure(server, JOBS)
    rows = [figure(f"{JOBS} trivial jobs, Runyard", ours, "s", decimals=1)]
    if not with_peer:
        return rows
    name = f"{JOBS} trivial jobs, Ray Jobs {ray_cluster.VERSION}"
    try:
        theirs = ray_cluster.measure_apart("burst", JOBS)
    except peer_environments.Unavailable as reason:
        print(f"Ray is skipped, {reason}")
        return [*rows, Row(name, "skipped")]
    ratio = theirs / ours
    sooner = Row(
        "Runyard is sooner by",
        f"{ratio:.1f} times",
        f"at least {TIMES_SOONER_TARGET}",
        ratio < TIMES_SOONER_TARGET,
    )
    return [*rows, figure(name, theirs, "s", decimals=1), sooner]


if __name__ == "__main__":
    sys.exit(main())

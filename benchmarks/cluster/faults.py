"""The long fault run. Needs root. Exits 1 if anything was lost, repeated or left behind."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.cluster import fault_run
from benchmarks.cluster.testbed import Cluster
from benchmarks.report import Row, figure, machine, table


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster.faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=600)
    parser.add_argument("--rounds", type=int, default=8, help="how often each fault strikes")
    options = parser.parse_args()
    print(machine(), flush=True)
    with (
        tempfile.TemporaryDirectory(prefix="runyard-faults-") as folder,
        Cluster(Path(folder), nodes=3, cpus=3, copies=2, settings=fault_run.SETTINGS) as cluster,
    ):
        found = fault_run.run(cluster, options.seed, options.jobs, options.rounds)
    rows = [
        Row("Faults", f"{found.faults.total()}: each of {len(found.faults)} kinds {options.rounds} times"),
        Row("Jobs", ", ".join(f"{count} {state}" for state, count in found.states.most_common())),
        Row("Replicas given up with their node", str(found.attempts_lost)),
        Row("Lines and points checked", f"{found.lines:,} and {found.points:,}"),
        figure("Duration", found.seconds, "s"),
        Row("Violations", str(len(found.violations)), "0", missed=bool(found.violations)),
    ]
    print("\n".join(["", table(rows), *found.violations]))
    return 1 if found.violations else 0


if __name__ == "__main__":
    sys.exit(main())

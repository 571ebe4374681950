"""What an engine runs: `slurm FOLDER`, a pod's `deliver` and then `pod`, or the connection test's `probe`."""

import os
import sys

if __name__ == "__main__":
    # In a pod it runs as a file, on the lent Python.
    sys.path.append(os.path.abspath(__file__).rsplit("/", 4)[0])

    from training.supervisor.hosted import delivery, pod, slurm

    programs = {"slurm": slurm.run, "probe": slurm.probe, "deliver": delivery.run, "pod": pod.run}
    code = programs[sys.argv[1]](*sys.argv[2:])  # type: ignore[operator]
    sys.stdout.flush()
    os._exit(code)

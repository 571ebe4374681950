"""The batch script. Of the job's own text only a cleaned name is in it; the rest is in the launch files."""

import math
import re
import shlex
import sys

from jobs.executors.engines.engine import LEAST_MEMORY, Refused
from jobs.executors.engines.gang import Gang
from jobs.executors.engines.settings import SlurmOptions, SlurmSettings
from training.supervisor.launch import Launch

OUTPUT, STARTED = "slurm.out", "started"
_MARGIN_MINUTES = 10


def render(settings: SlurmSettings, gang: Gang, launch: Launch) -> str:
    assert launch.hosting
    if re.search(r'["\\\x00-\x1f]', folder := str(gang.folder)):
        raise Refused("Slurm cannot use a home whose path has a quote, a backslash or a line break.")
    options, cpus = SlurmOptions(**launch.hosting.options), max(1, launch.cpus)
    minutes = launch.max_runtime and max(1, math.ceil((launch.max_runtime - launch.used_runtime) / 60))
    values = {
        "job-name": gang.name,
        "comment": re.sub(r"[^\w.-]+", "_", launch.name, flags=re.ASCII)[:100],
        "partition": options.partition,
        "account": options.account or settings.account,
        "qos": options.qos,
        "constraint": options.constraint,
        "nodes": gang.size,
        "ntasks-per-node": 1,
        "cpus-per-task": cpus,
        "mem": f"{(launch.memory_bytes or LEAST_MEMORY) >> 20}M",
        "gres": launch.hosting.gpus and f"{options.gres or 'gpu'}:{launch.hosting.gpus}",
        # The margin is for set-up and for copying outputs. Slurm drops it where it does not fit.
        "time": minutes and minutes + _MARGIN_MINUTES,
        "time-min": minutes,
        "chdir": f'"{folder}"',
        "output": OUTPUT,
        "open-mode": "append",
        "export": "ALL",
    }
    directives = [f"--{name}={value}" for name, value in values.items() if value]
    step = [
        *(program(settings, "srun"), f"--ntasks={gang.size}", f"--cpus-per-task={cpus}"),
        *("--kill-on-bad-exit=1", "--wait=0", "--mpi=none", "--export=ALL"),
    ]
    lines = [
        "#!/bin/bash",
        *(f"#SBATCH {each}" for each in (*directives, "--no-requeue", *options.sbatch)),
        "",
        "# Should it be submitted twice, only one copy runs.",
        f'ln -s "$SLURM_JOB_ID" {shlex.quote(f"{folder}/{STARTED}")} || exit 1',
        *settings.setup.splitlines(),
        f"{shlex.join(step)} \\",
        f"  {supervisor(settings, 'slurm', folder)}",
    ]
    return "\n".join(lines) + "\n"


def program(settings: SlurmSettings, name: str) -> str:
    return f"{settings.slurm_bin.rstrip('/')}/{name}" if settings.slurm_bin else name


def supervisor(settings: SlurmSettings, *arguments: str) -> str:
    return shlex.join(
        [settings.python or sys.executable, "-P", "-m", "training.supervisor.hosted", *arguments]
    )

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jobs.executors.engines.engine import Engine
from jobs.executors.engines.kubernetes.engine import Kubernetes
from jobs.executors.engines.settings import KubernetesSettings, SlurmSettings
from jobs.executors.engines.slurm.engine import Slurm


def open_engine(kind: str, settings: Mapping[str, Any], tag: str, home: Path) -> Engine:
    """Connects to nothing yet."""
    if kind == "slurm":
        return Slurm(SlurmSettings(**settings), tag, home)
    return Kubernetes(KubernetesSettings(**settings), tag, home)

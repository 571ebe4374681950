"""The job spec, and its spellings as YAML, JSON and a command line."""

from runyard.spec.model import (
    Accelerator,
    Code,
    DatasetMount,
    InputMount,
    JobSpec,
    Metrics,
    Notify,
    Watch,
    WorkspaceMount,
)
from runyard.spec.sweep import Sweep

__all__ = [
    "Accelerator",
    "Code",
    "DatasetMount",
    "InputMount",
    "JobSpec",
    "Metrics",
    "Notify",
    "Sweep",
    "Watch",
    "WorkspaceMount",
]

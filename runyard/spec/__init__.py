"""The job spec, and its spellings as YAML, JSON and a command line."""

from runyard.spec.model import Accelerator, Code, DatasetMount, InputMount, JobSpec, Metrics, WorkspaceMount

__all__ = ["Accelerator", "Code", "DatasetMount", "InputMount", "JobSpec", "Metrics", "WorkspaceMount"]

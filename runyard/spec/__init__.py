"""The job spec, and its spellings as YAML, JSON and a command line."""

from runyard.spec.model import DatasetMount, InputMount, JobSpec, WorkspaceMount

__all__ = ["DatasetMount", "InputMount", "JobSpec", "WorkspaceMount"]

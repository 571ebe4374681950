"""A replica that Slurm or Kubernetes has placed. `docs/architecture.md` gives the whole picture."""

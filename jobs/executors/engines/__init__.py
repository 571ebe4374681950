"""Slurm and Kubernetes, which place jobs themselves. Their nodes see the server's home."""

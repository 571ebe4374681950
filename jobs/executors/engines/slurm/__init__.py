"""sbatch, squeue and scancel, on this machine or over SSH."""

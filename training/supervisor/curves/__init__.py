"""Where a job's curves come from: its metrics file, its TensorBoard files and what it prints."""

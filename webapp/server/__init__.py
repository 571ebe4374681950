"""What `up` runs: the whole server in one process."""

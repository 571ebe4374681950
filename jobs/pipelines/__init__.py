"""Jobs that wait for other jobs or for their checkpoints."""

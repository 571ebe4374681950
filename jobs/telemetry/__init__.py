"""What jobs report: logs, metrics and hardware samples."""

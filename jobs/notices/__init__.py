"""Email and webhook notices of a job's end."""

"""Runs one replica of a job, detached from the server. Needs only the standard library."""

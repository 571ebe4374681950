"""Moves jobs from the queue onto nodes and follows them to their end."""

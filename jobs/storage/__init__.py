"""Datasets, workspaces, and safe access to folders that jobs write."""

"""Imports, copies and exports that run in the background."""

"""Secrets and connections: credentials that are encrypted at rest and never shown."""

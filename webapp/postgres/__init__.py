"""Runyard on PostgreSQL."""

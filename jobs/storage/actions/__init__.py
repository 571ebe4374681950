"""Every write to storage, by subject."""

"""A real cluster on one machine. The tests use it too."""

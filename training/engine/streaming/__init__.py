"""Training data that is read from a store piece by piece, as the run comes to it."""

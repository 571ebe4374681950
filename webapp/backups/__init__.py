"""`runyard-server backup` and `restore`."""

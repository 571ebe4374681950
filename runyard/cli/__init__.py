"""The `runyard` command. Heavy imports wait until a command runs, so `--help` is quick."""

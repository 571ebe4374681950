"""The built-in recipes: ordinary programs that run under torchrun, with or without a server."""

import gc

# At the default of 700, collections take a sixth of the time in which torch and transformers load.
gc.set_threshold(20_000)

"""The built-in recipes: ordinary programs that run under torchrun, with or without a server."""

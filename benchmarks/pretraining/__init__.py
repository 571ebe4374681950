"""The training loop beside transformers' Trainer. It needs torch and transformers, but no server."""

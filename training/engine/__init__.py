"""What the recipes share: the processes, the training loop, checkpoints and data readers."""

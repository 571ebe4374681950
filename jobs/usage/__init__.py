"""What teams use, and how long results are kept."""

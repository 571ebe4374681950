"""A job's Python: its own virtual environment, on its team's cached one, on the node's or the image's."""

"""An Indexed Job for each attempt, through the official client."""

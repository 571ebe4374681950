"""Reading zip and tar archives that nobody vouches for."""

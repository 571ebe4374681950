"""Users, teams and their credentials."""

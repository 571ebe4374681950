"""Start, watch and stop supervisors on a backend. Nothing here knows of the database."""

"""Learning a lens without the key, and the report of what an archive gives away."""

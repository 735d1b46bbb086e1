"""What any classifier relies on, from its predictions alone."""

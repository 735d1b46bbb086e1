"""Positional sensitivity, and the bidirectional network."""

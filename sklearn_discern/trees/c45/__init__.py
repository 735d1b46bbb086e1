"""Quinlan's C4.5."""

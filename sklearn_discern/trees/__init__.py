"""Tree benefit."""

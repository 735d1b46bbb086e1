"""Forward selection, with the count chosen on held-out rows."""


class DiscernibilitySelectorCV:
    """Forward selection, with the count chosen on held-out rows."""

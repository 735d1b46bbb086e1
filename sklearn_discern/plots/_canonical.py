"""The rows on two discriminant functions."""


class CanonicalDisplay:
    """The rows on two discriminant functions."""

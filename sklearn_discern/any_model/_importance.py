"""Each feature's share of how well a classifier separates the classes."""


class SeparationImportance:
    """Each feature's share of how well a classifier separates the classes."""

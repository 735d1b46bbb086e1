"""Quinlan's C4.5 decision tree."""


class C45Classifier:
    """Quinlan's C4.5 decision tree."""

"""Class separability, feature selection and model inspection for scikit-learn."""

from ._summary import Summary

__version__ = "0.1.0"

__all__ = ["Summary"]

"""Class separability, feature selection and model inspection for scikit-learn."""

__version__ = "0.1.0"

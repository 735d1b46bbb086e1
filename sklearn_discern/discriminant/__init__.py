"""Discriminant analysis: its report, and stepwise selection."""

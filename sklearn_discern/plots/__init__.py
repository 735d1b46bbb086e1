"""Displays, which draw results and compute none."""

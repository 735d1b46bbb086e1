"""Passes over blocks of rows, moments, distances, sampling and threads."""

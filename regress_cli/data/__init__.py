"""Columns, samples of their rows, and the time index."""

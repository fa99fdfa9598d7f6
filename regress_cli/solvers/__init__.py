"""Least squares for one equation, for a system, and for many ranges of rows at once."""
